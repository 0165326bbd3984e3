//! Generates the encoding of protocol 2 and storage format 2.

use proc_macro2::TokenStream;
use quote::quote;

use crate::shape::{Age, Shape, Variant};

pub fn implement(shape: &Shape) -> TokenStream {
    let patterns = Vec::from_iter(shape.variants.iter().map(Variant::with_locals));
    let encode = shape.variants.iter().map(|variant| encode_variant(shape, variant));
    let has_additions = shape.variants.iter().map(has_additions);
    let decode = match shape.as_struct() {
        Some(fields) => decode_fields(shape, fields),
        None => decode_enum(shape),
    };
    let codec = quote!(::hexrank_protocol::codec);
    // Inlining would compile a large enum, with all that its variants hold, again in each crate.
    let is_large = shape.variants.iter().filter(|variant| !variant.fields.is_empty()).count() > 16;
    let inline = (!is_large).then(|| quote!(#[inline]));
    let items = quote! {
        #inline
        fn encode(&self, out: &mut Vec<u8>) {
            match self { #(#patterns => { #encode })* }
        }

        #inline
        fn decode(input: &mut #codec::Decoder<'_>) -> Result<Self, #codec::DecodeError> {
            #decode
        }

        #[inline]
        fn has_additions(&self) -> bool {
            match self { #(#patterns => #has_additions,)* }
        }
    };
    shape.implement(quote!(#codec::Codec), items)
}

/// A reader can pass over a variant that it does not know only if it is told the length. An enum of
/// plain names needs none.
fn later_variants_have_length(shape: &Shape) -> bool {
    shape.variants.iter().any(|variant| !variant.fields.is_empty())
}

fn encode_variant(shape: &Shape, variant: &Variant) -> TokenStream {
    let code = variant.code.iter();
    let positional = variant.positional_fields().map(|field| field.to_write());
    let (tags, tagged): (Vec<_>, Vec<_>) = variant.tagged_fields().unzip();
    let end = variant.has_named_fields.then(|| quote!(out.push(::hexrank_protocol::codec::END);));
    let mut fields = quote! {
        #(::hexrank_protocol::codec::Codec::encode(#positional, out);)*
        #(::hexrank_protocol::codec::encode_tagged(#tags, #tagged, out);)*
        #end
    };
    if variant.age != Age::Original && later_variants_have_length(shape) {
        fields = quote!(::hexrank_protocol::codec::with_length(out, |out| { #fields }););
    }
    quote!(#(out.push(#code);)* #fields)
}

fn has_additions(variant: &Variant) -> TokenStream {
    let is_later = variant.age != Age::Original;
    let positional = variant.positional_fields().map(|field| &field.local);
    let tagged = variant.tagged_fields().map(|(_, local)| local);
    quote! {
        #is_later
            #(|| ::hexrank_protocol::codec::Codec::has_additions(#positional))*
            #(|| !::hexrank_protocol::codec::is_default(#tagged))*
    }
}

fn decode_enum(shape: &Shape) -> TokenStream {
    let (name, has_length) = (shape.name.to_string(), later_variants_have_length(shape));
    let known =
        shape.variants.iter().filter(|variant| variant.age != Age::Unknown).map(|variant| {
            let (code, fields) = (&variant.code, decode_fields(shape, variant));
            match variant.age == Age::Added && has_length {
                true => quote!(#code => input.within_length(|input| { #fields }),),
                false => quote!(#code => { #fields }),
            }
        });
    let otherwise = match shape.variants.iter().find(|variant| variant.age == Age::Unknown) {
        Some(Variant { path, .. }) => {
            quote!(input.skip_variant(#name, code, #has_length).map(|()| #path))
        }
        None => quote!(Err(::hexrank_protocol::codec::DecodeError::UnknownCode(#name, code))),
    };
    quote!(match input.read::<u8>()? { #(#known)* code => #otherwise })
}

fn decode_fields(shape: &Shape, variant: &Variant) -> TokenStream {
    let (name, value) = (shape.name.to_string(), variant.with_locals());
    let locals = variant.fields.iter().map(|field| {
        let (local, value) = (&field.local, field.value_from(quote!(input.read()?)));
        let mutable = field.tag.map(|_| quote!(mut));
        quote!(let #mutable #local = #value;)
    });
    let (tags, tagged): (Vec<_>, Vec<_>) = variant.tagged_fields().unzip();
    let read_tagged = match (variant.has_named_fields, tags.is_empty()) {
        (false, _) => quote!(),
        (true, true) => quote!(input.skip_tagged(#name)?;),
        (true, false) => quote! {
            input.read_tagged(#name, &mut |tag, input| match tag {
                #(#tags => input.read().map(|value| #tagged = value).map(|()| true),)*
                _ => Ok(false),
            })?;
        },
    };
    quote!(#(#locals)* #read_tagged Ok(#value))
}
