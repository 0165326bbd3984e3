//! Splits text into the words that the search index holds and that a search asks for.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// The marks that a search leaves out: accents, Hebrew's and Arabic's vowels, Arabic's lengthening stroke,
/// and the selectors of a character's look.
const IGNORED_MARKS: [RangeInclusive<char>; 8] = [
    '\u{300}'..='\u{36f}',
    '\u{591}'..='\u{5bd}',
    '\u{5bf}'..='\u{5c7}',
    '\u{640}'..='\u{640}',
    '\u{64b}'..='\u{65f}',
    '\u{670}'..='\u{670}',
    '\u{20d0}'..='\u{20ff}',
    '\u{fe00}'..='\u{fe0f}',
];
/// The scripts in which a name has no spaces between its words: Thai and Lao, Burmese, Khmer, Japanese,
/// Chinese and Korean.
const UNSPACED_SCRIPTS: [RangeInclusive<char>; 7] = [
    '\u{e00}'..='\u{eff}',
    '\u{1000}'..='\u{109f}',
    '\u{1780}'..='\u{17ff}',
    '\u{3005}'..='\u{30ff}',
    '\u{3400}'..='\u{9fff}',
    '\u{ac00}'..='\u{d7af}',
    '\u{20000}'..='\u{3ffff}',
];
/// A name is also found by up to this many of its words written as one.
const MAX_JOINED: usize = 6;

/// The Latin letters and circled numbers that Unicode does not decompose into ASCII and accents.
/// Each group is an ASCII spelling, an equals sign, and the characters that are spelled so.
const ASCII_SPELLINGS: &str = "
    a=ɐəɚᶏᶕⱥ aa=ꜳ ae=æᴂ ao=ꜵ au=ꜷ av=ꜹꜻ ay=ꜽ b=ƀƃɓᵬᶀ c=ƈȼɕↄꜿ d=ðđƌȡɖɗᵭᶁᶑꝺ db=ȸ dz=ʣʥ
    e=ǝɇɘɛɜɝɞʚᴈᶒᶓᶔⱸ f=ƒᵮᶂꝼ g=ɠɡᵷᵹᶃꝿ h=ħɥɦʮʯⱨⱶ hv=ƕ i=ıɨᴉᵼᶖ j=ȷɉɟʄʝ k=ƙʞᶄⱪꝁꝃꝅ l=łƚȴɫɬɭᶅⱡꝇꝉꞁ
    ll=ỻ ls=ʪ lz=ʫ m=ɯɰɱᵯᶆ n=ŋƞȵɲɳᵰᶇ o=øɔɵᴖᴗᶗⱺꝋꝍ oe=œᴔ oo=ꝏ ou=ȣ p=ƥᵱᵽᶈꝑꝓꝕꟼ q=ĸɋʠꝗꝙ qp=ȹ
    r=ɍɼɽɾɿᵲᵳᶉꝛꞃ s=ȿʂᵴᶊẜẝ ss=ß t=ŧƫƭȶʇʈᵵⱦ tc=ʨ th=þᵺꝧ ts=ʦ tz=ꜩ u=ʉᶙ ue=ᵫ v=ʋʌᶌⱱⱴꝟ vy=ꝡ
    w=ƿʍⱳ x=ᶍ y=ƴɏʎỿ z=ƶȝȥɀʐʑᵶᶎⱬꝣ
    A=ᴀ AE=ᴁ B=ʙᴃ C=ʗᴄ D=ᴅᴆ E=ᴇⱻ F=ꜰꟻ G=ǥɢʛ H=ʜ I=ɪᵻꟾ J=ᴊ K=ᴋ L=ʟᴌ M=ᴍꟽꟿ N=ɴᴎ O=ᴏᴐ OE=ɶ OU=ᴕ
    P=ᴘ R=ʀʁᴙᴚ S=ꜱꞅ T=ᴛ U=ᴜᵾ V=ᴠ W=ᴡ Y=ʏ Z=ᴢ
    0=⓿ 1=⓵❶➀➊ 2=⓶❷➁➋ 3=⓷❸➂➌ 4=⓸❹➃➍ 5=⓹❺➄➎ 6=⓺❻➅➏ 7=⓻❼➆➐ 8=⓼❽➇➑ 9=⓽❾➈➒ 10=⓾❿➉➓ 11=⓫ 12=⓬
    13=⓭ 14=⓮ 15=⓯ 16=⓰ 17=⓱ 18=⓲ 19=⓳ 20=⓴
";

static ASCII_SPELLING_OF: LazyLock<HashMap<char, &str>> = LazyLock::new(|| {
    let groups = ASCII_SPELLINGS.split_whitespace();
    groups
        .map(|group| group.split_once('=').expect("each group has an equals sign"))
        .flat_map(|(ascii, characters)| characters.chars().map(move |character| (character, ascii)))
        .collect()
});

/// The runs of letters and digits in `text`, in lower case and without accents, however those were
/// encoded. Latin letters are spelled in ASCII, and other scripts are kept.
pub fn words(text: &str) -> Vec<String> {
    let is_kept = |character: &char| {
        character.is_ascii() || !IGNORED_MARKS.iter().any(|marks| marks.contains(character))
    };
    let text: String = text.nfkd().filter(is_kept).nfc().collect();
    text.split(|character: char| !character.is_alphanumeric() && !is_combining_mark(character))
        .filter(|word| !word.is_empty())
        .map(fold)
        .collect()
}

/// Returns the word from each later place at which another word may begin inside it: anywhere in a
/// script without spaces, and after Arabic's article.
pub fn inner_words(word: &str) -> impl Iterator<Item = &str> {
    let is_unspaced = |character| UNSPACED_SCRIPTS.iter().any(|script| script.contains(&character));
    let pairs = word.chars().zip(word.char_indices().skip(1));
    let starts = pairs
        .filter(move |(before, (_, character))| is_unspaced(*before) || is_unspaced(*character));
    starts
        .map(|(_, (at, _))| &word[at..])
        .chain(word.strip_prefix("ال").filter(|rest| !rest.is_empty()))
}

/// Returns each run of two or more words written as one, with the run's place among the words.
pub fn joined_runs(words: &[String]) -> impl Iterator<Item = (Range<usize>, String)> {
    let ends = move |start| start + 2..=words.len().min(start + MAX_JOINED);
    (0..words.len())
        .flat_map(move |start| ends(start).map(move |end| (start..end, words[start..end].concat())))
}

fn fold(word: &str) -> String {
    if word.is_ascii() {
        return word.to_ascii_lowercase();
    }
    let mut folded = String::with_capacity(word.len());
    for character in word.chars().flat_map(char::to_lowercase) {
        match ASCII_SPELLING_OF.get(&character) {
            Some(ascii) => folded.push_str(ascii),
            None => folded.push(usual_form(character)),
        }
    }
    folded
}

/// Returns one form of a letter that people write in several.
fn usual_form(letter: char) -> char {
    match letter {
        'ς' => 'σ',
        'ى' | 'ی' => 'ي',
        'ک' => 'ك',
        'ة' => 'ه',
        'ٱ' => 'ا',
        // Each katakana stands this far after its hiragana.
        'ァ'..='ヶ' => char::from_u32(letter as u32 - 0x60).unwrap_or(letter),
        _ => letter,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anything_but_a_letter_or_a_digit_ends_a_word() {
        assert_eq!(
            words(" Sticks'n'Sushi, no.2; north_indian"),
            ["sticks", "n", "sushi", "no", "2", "north", "indian"]
        );
        assert!(words(" - 🍕 ").is_empty());
    }

    #[test]
    fn latin_letters_are_spelled_in_lower_case_ascii() {
        assert_eq!(words("SMØRREBRØD Æble Straße"), ["smorrebrod", "aeble", "strasse"]);
        assert_eq!(words("Łódź Þór İçli Œuf Đà"), ["lodz", "thor", "icli", "oeuf", "da"]);
        assert_eq!(
            words("Caf\u{e9} Cafe\u{301} Ｃａｆｅ ﬁsh ❼"),
            ["cafe", "cafe", "cafe", "fish", "7"]
        );
    }

    #[test]
    fn other_scripts_are_not_transliterated() {
        assert_eq!(
            words("Пицца Γύρο 寿司 김밥 がっこ"),
            ["пицца", "γυρο", "寿司", "김밥", "がっこ"]
        );
    }
}
