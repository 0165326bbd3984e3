//! Splits text into the words that the search index holds and that a search asks for.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use unicode_normalization::UnicodeNormalization;

/// The Unicode block of combining accents.
const ACCENTS: RangeInclusive<char> = '\u{300}'..='\u{36f}';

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
    let text: String = text.nfkd().filter(|character| !ACCENTS.contains(character)).nfc().collect();
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(fold)
        .collect()
}

fn fold(word: &str) -> String {
    if word.is_ascii() {
        return word.to_ascii_lowercase();
    }
    let mut folded = String::with_capacity(word.len());
    for character in word.chars().flat_map(char::to_lowercase) {
        match ASCII_SPELLING_OF.get(&character) {
            Some(ascii) => folded.push_str(ascii),
            None => folded.push(character),
        }
    }
    folded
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
