//! As much of Markdown as the manual uses.

use std::fs;
use std::path::Path;

use crate::ROOT;

pub struct Page {
    /// The page's path from the root of the repository.
    pub path: String,
    /// The page's text outside fenced blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

/// A block fenced as `sh`.
pub struct Block {
    pub line: usize,
    /// The block's lines, with those that end in a backslash joined to the next.
    pub commands: Vec<String>,
    /// The lines of the block fenced as `output` that follows it, if one does.
    pub output: Vec<String>,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let in_folder = |folder| {
            let entries = fs::read_dir(Path::new(ROOT).join(folder)).unwrap();
            entries.map(move |entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
        };
        let docs =
            ["docs/guides", "docs/reference", "docs/internals"].into_iter().flat_map(in_folder);
        let paths = docs.filter(|path| path.ends_with(".md")).chain(["README.md".to_owned()]);
        paths.map(|path| Self::read(&path)).collect()
    }

    pub fn read(path: &str) -> Self {
        Self::parse(path, &fs::read_to_string(Path::new(ROOT).join(path)).unwrap())
    }

    pub fn parse(path: &str, text: &str) -> Self {
        let mut page = Self { path: path.to_owned(), prose: String::new(), blocks: Vec::new() };
        let mut lines = (1..).zip(text.lines());
        while let Some((line, text)) = lines.next() {
            let Some(language) = text.trim_start().strip_prefix("```") else {
                page.prose.extend([text, "\n"]);
                continue;
            };
            let body = lines.by_ref().map(|(_, text)| text).take_while(|text| text.trim() != "```");
            let body = Vec::from_iter(body).join("\n").replace("\\\n", "");
            let body = body.lines().map(str::to_owned).collect();
            match language {
                "sh" => page.blocks.push(Block { line, commands: body, output: Vec::new() }),
                "output" => page.blocks.last_mut().expect("output of no command").output = body,
                "bash" | "shell" | "console" => panic!("{path}:{line}: only `sh` blocks are run"),
                _ => {}
            }
        }
        page
    }

    pub fn code_spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    pub fn links(&self) -> impl Iterator<Item = &str> {
        self.prose.split("](").skip(1).filter_map(|rest| rest.split(')').next())
    }

    /// The anchors that GitHub makes from the page's headings.
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        self.prose.lines().filter(|line| line.starts_with('#')).map(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.replace(
                |character: char| !character.is_alphanumeric() && !"-_".contains(character),
                "",
            )
        })
    }
}
