//! The files of hexrank's web console, for `hexrank-server` to serve.
//!
//! `npm run build` makes `dist/` from `src/`. It is committed, so that building the server needs no Node.

/// One file, and where it is served.
#[non_exhaustive]
pub struct File {
    /// From the root of the HTTP port.
    pub path: &'static str,
    /// The value of `Content-Type`.
    pub media_type: &'static str,
    /// What it holds.
    pub text: &'static str,
}

macro_rules! file {
    ($path:literal, $name:literal, $media_type:literal) => {
        File {
            path: $path,
            media_type: concat!($media_type, "; charset=utf-8"),
            text: include_str!(concat!("dist/", $name)),
        }
    };
}

/// The page, and all that it loads.
pub static FILES: &[File] = &[
    file!("/", "index.html", "text/html"),
    file!("/console/main.js", "main.js", "text/javascript"),
    file!("/console/main.css", "main.css", "text/css"),
    file!("/console/icon.svg", "icon.svg", "image/svg+xml"),
    file!("/console/licences.txt", "licences.txt", "text/plain"),
];
