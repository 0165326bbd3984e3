//! Uses every public item that the release's library crates had, as a caller could. Nothing here
//! runs: a change that breaks a caller stops the tests from compiling. These lists never change.
#![allow(dead_code, deprecated, clippy::all, reason = "it only has to compile, as old code does")]

use std::panic::{RefUnwindSafe, UnwindSafe};

trait AutoTraits: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}

impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> AutoTraits for T {}

/// Each of the types implements all of the traits in brackets.
macro_rules! implement {
    (@one $kind:ty, [$($traits:tt)*]) => {
        const _: () = { fn check() where $kind: $($traits)* {} };
    };
    ($($($kind:ty),+: $traits:tt)*) => { $($(implement!(@one $kind, $traits);)+)* };
}

/// Each struct has these public fields, of exactly these types.
macro_rules! fields {
    ($($kind:ty { $($field:ident: $field_kind:ty),* })*) => {
        $(const _: fn($kind) = |value| { $(let _: *const $field_kind = &raw const value.$field;)* };)*
    };
}

/// Each struct can be built from the fields before the semicolon alone. Each field after it has two
/// setters, of which the second takes an `Option`.
macro_rules! builders {
    ($($kind:ty {
        $($required:ident: $required_kind:ty),*
        $(; $($optional:ident $maybe:ident: $optional_kind:ty),*)?
    })*) => {$(
        const _: () = {
            fn least($($required: $required_kind),*) -> $kind {
                <$kind>::builder()$(.$required($required))*.build()
            }
            $($(fn $optional(value: $optional_kind, maybe: Option<$optional_kind>) {
                let _ = (<$kind>::builder().$optional(value), <$kind>::builder().$maybe(maybe));
            })*)?
        };
    )*};
}

/// Each enum has these variants, which hold nothing and are numbered in this order from 0.
macro_rules! codes {
    ($($kind:ty { $($variant:ident),* })*) => {$(
        const _: () = {
            let (codes, mut at) = ([$(<$kind>::$variant as usize),*], 0);
            while at < codes.len() {
                assert!(codes[at] == at);
                at += 1;
            }
        };
    )*};
}

/// Each enum has these variants, which are made from exactly these values.
macro_rules! variants {
    ($($kind:ty {
        $($variant:ident $(($($part:ty),*))? $({ $($field:ident: $field_kind:ty),* })?),*
    })*) => {$($(
        const _: () = {
            type Enum = $kind;
            fn any<T>() -> T {
                unreachable!()
            }
            fn make() -> Enum {
                Enum::$variant $(($(any::<$part>()),*))? $({ $($field: any::<$field_kind>()),* })?
            }
        };
    )*)*};
}

/// Each type or module has these functions. Generic parameters are in brackets, and `this` is `self`.
/// The future of an `async` function can be sent to another thread, unless it is marked `local`.
macro_rules! functions {
    ($($owner:path {
        $($($word:ident)+ $([$($generics:tt)*])? ($($parameters:tt)*) $(-> $output:ty)?;)*
    })*) => {$(
        const _: () = {
            use $owner as owner;
            $(functions!(@one $($word)+ [$($($generics)*)?] ($($parameters)*) $($output)?);)*
        };
    )*};
    (@one async fn $name:ident [$($generics:tt)*] ($($parameter:ident: $kind:ty),*) $($output:ty)?) => {
        async fn $name<$($generics)*>($($parameter: $kind),*) $(-> $output)? {
            super::sendable(owner::$name($($parameter),*)).await
        }
    };
    (@one local async fn $name:ident [$($generics:tt)*] ($($parameter:ident: $kind:ty),*) $($output:ty)?) => {
        async fn $name<$($generics)*>($($parameter: $kind),*) $(-> $output)? {
            owner::$name($($parameter),*).await
        }
    };
    (@one const fn $name:ident [] ($($parameter:ident: $kind:ty),*) $output:ty) => {
        const fn $name($($parameter: $kind),*) -> $output {
            owner::$name($($parameter),*)
        }
    };
    (@one fn $name:ident [$($generics:tt)*] ($($parameter:ident: $kind:ty),*) $($output:ty)?) => {
        fn $name<$($generics)*>($($parameter: $kind),*) $(-> $output)? {
            owner::$name($($parameter),*)
        }
    };
}

fn sendable<F: Future + Send>(future: F) -> F {
    future
}

mod client;
mod console;
#[cfg(feature = "loadgen")]
mod loadgen;
#[cfg(feature = "orders")]
mod orders;
mod persistence;
mod protocol;
mod server;
