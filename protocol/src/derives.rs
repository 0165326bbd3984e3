//! The sets of derives that the public types share.
//!
//! Fields go on the wire in the order in which they are declared, and variants as their
//! discriminants, so neither may change. [`crate::codec`] says how to add to a released type.

/// Anything with both a wire form and a JSON form.
macro_rules! value {
    ($($item:tt)*) => {
        #[derive(Debug, Clone, PartialEq)]
        #[derive(hexrank_derive::Codec, hexrank_derive::Version1, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[non_exhaustive]
        $($item)*
    };
}

/// A struct that the server sends.
macro_rules! record {
    ($($item:tt)*) => {
        crate::derives::value! {
            #[derive(bon::Builder)]
            #[builder(on(Id, into), on(String, into), on(Millis, into))]
            $($item)*
        }
    };
}

/// A struct that the server receives. A misspelt condition must not pass as no condition.
macro_rules! request {
    ($($item:tt)*) => {
        crate::derives::record! {
            #[serde(deny_unknown_fields)]
            $($item)*
        }
    };
}

/// An enum whose variants carry data.
macro_rules! choice {
    ($($item:tt)*) => {
        crate::derives::value! {
            #[repr(u8)]
            #[serde(rename_all = "snake_case")]
            $($item)*
        }
    };
}

/// An enum of plain names. It displays as its JSON name.
macro_rules! names {
    ($(#[$meta:meta])* pub enum $name:ident $variants:tt) => {
        crate::derives::choice! {
            #[derive(Copy, Eq, Hash)]
            $(#[$meta])*
            pub enum $name $variants
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }

        impl std::str::FromStr for $name {
            type Err = serde::de::value::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(text))
            }
        }
    };
}

pub(crate) use {choice, names, record, request, value};
