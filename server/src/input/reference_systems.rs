//! Which coordinates can be taken for those of GPS.

/// The codes of reference systems whose coordinates are degrees within a metre or two of WGS 84: its
/// own, and the present ones of Europe, the Americas, Australia, New Zealand, China, Japan, Korea and South Africa.
const CODES: [&str; 22] = [
    "crs84", "crs84h", "crs83", "wgs84", "wgs1984", "4326", "4979", "4258", "4171", "4619", "4269",
    "6318", "4617", "4674", "4283", "7844", "4167", "4490", "4612", "6668", "4737", "4148",
];

/// `name` may be a bare code, or end in one, as `EPSG:4326` does.
pub fn is_wgs84(name: &str) -> bool {
    let code = name.rsplit([':', '/']).next().unwrap_or_default();
    CODES.contains(&&*hexrank_files::spelling(code.trim_end_matches(".0")))
}
