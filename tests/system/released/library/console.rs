//! The public items of `hexrank-console`.

use hexrank_console::{FILES, File};

use super::AutoTraits;

implement! {
    File: [AutoTraits]
}

fields! {
    File { path: &'static str, media_type: &'static str, text: &'static str }
}

static SAME_FILES: &[File] = FILES;
