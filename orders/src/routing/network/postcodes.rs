//! Which beginnings of a postcode can name its region.

pub fn normalise(postcode: &str) -> String {
    postcode
        .chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_uppercase)
        .collect()
}

/// Returns the beginnings, the longest first.
///
/// A British district's number has one digit or two, so `PA2 0AB` must not begin with `PA20`, nor
/// `PA20 9AB` with `PA2`. In other countries a space inside a postcode means nothing.
pub fn beginnings(postcode: &str) -> Vec<String> {
    let whole = normalise(postcode);
    let district = british_district(postcode, &whole);
    let ends_a_part = |len: &usize| match district {
        Some(district) if *len >= district.len() => {
            *len == district.len() || is_full(&whole[district.len()..*len])
        }
        Some(district) => !district.as_bytes()[len - 1..=*len].iter().all(u8::is_ascii_digit),
        None => true,
    };
    (1..=whole.len())
        .rev()
        .filter(ends_a_part)
        .filter_map(|len| whole.get(..len))
        .map(str::to_owned)
        .collect()
}

/// Returns the text with `A` for each letter and `9` for each digit.
fn shape(text: &str) -> String {
    let class = |letter: char| match letter {
        'A'..='Z' => 'A',
        '0'..='9' => '9',
        _ => '?',
    };
    text.chars().map(class).collect()
}

/// Whether this is all that follows a British district.
fn is_full(inward: &str) -> bool {
    shape(inward) == "9AA"
}

fn british_district<'a>(given: &str, whole: &'a str) -> Option<&'a str> {
    let before_space = given.split_whitespace().next().map_or(0, |first| normalise(first).len());
    let len = match whole.len().checked_sub(3) {
        Some(len) if whole.get(len..).is_some_and(is_full) => len,
        _ if matches!(&*shape(&whole[before_space..]), "" | "9") => before_space,
        _ => return None,
    };
    Some(&whole[..len])
        .filter(|district| ["A9", "A99", "A9A", "AA9", "AA99", "AA9A"].contains(&&*shape(district)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_british_district_ends_at_its_space_and_other_postcodes_anywhere() {
        for (postcode, expected) in [
            ("PA2 0AB", "PA20AB PA2 PA P"),
            ("pa20ab", "PA20AB PA2 PA P"),
            ("PA2 0", "PA2 PA P"),
            ("PA20 9AB", "PA209AB PA20 PA P"),
            ("PA20", "PA20 PA P"),
            (" SE1\u{a0}1AA", "SE11AA SE1 SE S"),
            ("SW1A 1AA", "SW1A1AA SW1A SW1 SW S"),
            ("K1A 0B1", "K1A0B1 K1A0B K1A0 K1A K1 K"),
            ("114 55", "11455 1145 114 11 1"),
            ("1012 AB", "1012AB 1012A 1012 101 10 1"),
            ("é1 ß", "É1SS É1S É1 É"),
        ] {
            assert_eq!(beginnings(postcode).join(" "), expected);
        }
    }
}
