//! Requests and replies as text, such as `Query Nearby{position={lat=1 lng=2} radius_m=50}`.
//!
//! A variant is its name and then what it holds. Fields are in the order of their type, and those
//! that are absent or empty are left out. A time is `@` and its milliseconds, or `now`.

use std::fmt;

/// Each word is a bracket, a field's name with its `=`, a variant's name, or a value.
#[derive(Debug, Clone, PartialEq)]
pub struct Message(pub Vec<String>);

impl Message {
    pub fn parse(text: &str) -> Self {
        let (mut rest, mut words) = (text.trim(), Vec::new());
        while let Some(first) = rest.chars().next() {
            let len = match first {
                '{' | '}' | '[' | ']' => 1,
                '"' => rest[1..].find('"').expect("a quotation does not end") + 2,
                _ => match rest.find([' ', '\n', '{', '}', '[', ']', '=']) {
                    Some(end) => end + usize::from(rest[end..].starts_with('=')),
                    None => rest.len(),
                },
            };
            words.push(rest[..len].to_owned());
            rest = rest[len..].trim_start();
        }
        Self(words)
    }

    /// The values of all fields of that name, at any depth.
    pub fn fields(&self, name: &str) -> impl Iterator<Item = &str> {
        let pairs = self.0.windows(2).filter(move |pair| pair[0].strip_suffix('=') == Some(name));
        pairs.map(|pair| pair[1].as_str())
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields(name).next()
    }

    #[track_caller]
    pub fn number(&self, name: &str) -> u64 {
        let number = self.field(name).and_then(|word| word.parse().ok());
        number.unwrap_or_else(|| panic!("{self} has no number {name}"))
    }
}

impl fmt::Display for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut previous = "[";
        for word in &self.0 {
            let is_attached = previous.ends_with(['=', '{', '['])
                || matches!(word.as_str(), "}" | "]")
                || (word == "{" && previous != "}");
            write!(formatter, "{}{word}", if is_attached { "" } else { " " })?;
            previous = word;
        }
        Ok(())
    }
}
