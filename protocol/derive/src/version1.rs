//! Generates the encoding of protocol 1: the original fields and variants, in Borsh.

use proc_macro2::TokenStream;
use quote::quote;

use crate::shape::{Age, Shape, Variant};

pub fn implement(shape: &Shape) -> TokenStream {
    let patterns = shape.variants.iter().map(Variant::with_locals);
    let write = shape.variants.iter().map(write_variant);
    let serialize = quote! {
        #[inline]
        fn serialize<W: ::std::io::Write>(&self, writer: &mut W) -> ::std::io::Result<()> {
            match self { #(#patterns => { #write })* }
        }
    };
    let read = shape.as_struct().map_or_else(|| read_enum(shape), read_fields);
    let deserialize = quote! {
        #[inline]
        fn deserialize_reader<R: ::std::io::Read>(reader: &mut R) -> ::std::io::Result<Self> {
            #read
        }
    };
    let serialize = shape.implement(quote!(::borsh::BorshSerialize), serialize);
    let deserialize = shape.implement(quote!(::borsh::BorshDeserialize), deserialize);
    quote!(#serialize #deserialize)
}

fn write_variant(variant: &Variant) -> TokenStream {
    let code = variant.code.iter();
    if variant.age != Age::Original {
        return quote!(Err(::hexrank_protocol::codec::not_in_version_1(#(#code)*)));
    }
    let fields = variant.positional_fields().map(|field| field.to_write());
    quote! {
        #(writer.write_all(&[#code])?;)*
        #(::borsh::BorshSerialize::serialize(#fields, writer)?;)*
        Ok(())
    }
}

fn read_enum(shape: &Shape) -> TokenStream {
    let original = shape.variants.iter().filter(|variant| variant.age == Age::Original);
    let (codes, values): (Vec<_>, Vec<_>) =
        original.map(|variant| (&variant.code, read_fields(variant))).unzip();
    quote! {
        match <u8 as ::borsh::BorshDeserialize>::deserialize_reader(reader)? {
            #(#codes => { #values })*
            code => Err(::hexrank_protocol::codec::not_in_version_1(code)),
        }
    }
}

fn read_fields(variant: &Variant) -> TokenStream {
    let (read, value) =
        (quote!(::borsh::BorshDeserialize::deserialize_reader(reader)?), variant.with_locals());
    let locals = variant.fields.iter().map(|field| &field.local);
    let values = variant.fields.iter().map(|field| field.value_from(read.clone()));
    quote!(#(let #locals = #values;)* Ok(#value))
}
