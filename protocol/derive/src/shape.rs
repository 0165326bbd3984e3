//! A type's definition, reduced to what decides its bytes.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::meta::ParseNestedMeta;
use syn::{Attribute, Data, DeriveInput, Error, Expr, Generics, Ident, LitInt, Member, Result};

pub struct Shape {
    pub name: Ident,
    generics: Generics,
    /// A struct counts as one variant without a code.
    pub variants: Vec<Variant>,
}

pub struct Variant {
    /// `Self`, or `Self::Name`.
    pub path: TokenStream,
    pub code: Option<Expr>,
    pub age: Age,
    /// Only named fields can be followed by tagged ones.
    pub has_named_fields: bool,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    Original,
    Added,
    /// It stands for every variant that the reader does not know.
    Unknown,
}

pub struct Field {
    member: Member,
    /// The local variable that holds it in the generated code.
    pub local: Ident,
    pub tag: Option<u8>,
    pub is_skipped: bool,
    pub allows_nan: bool,
}

impl Shape {
    pub fn new(DeriveInput { ident: name, generics, data, .. }: DeriveInput) -> Result<Self> {
        let variants = match data {
            Data::Struct(data) => vec![Variant::new(quote!(Self), None, &[], data.fields)?],
            Data::Enum(data) => {
                data.variants.into_iter().map(enum_variant).collect::<Result<_>>()?
            }
            Data::Union(_) => return Err(Error::new_spanned(name, "a union has no encoding")),
        };
        Ok(Self { name, generics, variants })
    }

    /// The only variant of a struct. `None` for an enum.
    pub fn as_struct(&self) -> Option<&Variant> {
        self.variants.first().filter(|variant| variant.code.is_none())
    }

    /// Implements a trait for the type, provided that its type parameters implement it too.
    pub fn implement(&self, trait_path: TokenStream, items: TokenStream) -> TokenStream {
        let name = &self.name;
        let parameters = Vec::from_iter(self.generics.type_params().map(|param| &param.ident));
        quote! {
            #[automatically_derived]
            impl<#(#parameters: #trait_path),*> #trait_path for #name<#(#parameters),*> { #items }
        }
    }
}

fn enum_variant(variant: syn::Variant) -> Result<Variant> {
    let name = &variant.ident;
    let Some((_, code)) = variant.discriminant else {
        return Err(Error::new_spanned(name, "give the variant a code, as in `Name = 3`"));
    };
    Variant::new(quote!(Self::#name), Some(code), &variant.attrs, variant.fields)
}

impl Variant {
    fn new(
        path: TokenStream,
        code: Option<Expr>,
        attributes: &[Attribute],
        fields: syn::Fields,
    ) -> Result<Self> {
        let mut age = Age::Original;
        read_options(attributes, |name, option| {
            age = match name {
                "added" => Age::Added,
                "unknown" => Age::Unknown,
                _ => return Err(option.error("a variant takes `added` or `unknown`")),
            };
            Ok(())
        })?;
        let has_named_fields = matches!(fields, syn::Fields::Named(_));
        let fields: Vec<Field> =
            fields.members().zip(&fields).map(Field::new).collect::<Result<_>>()?;
        let mut last_tag = 0;
        for field in &fields {
            match field.tag {
                Some(tag) if has_named_fields && tag > last_tag => last_tag = tag,
                Some(_) => {
                    let message = "tags are for named fields, and must rise from 1";
                    return Err(Error::new_spanned(&field.member, message));
                }
                None => {}
            }
        }
        Ok(Self { path, code, age, has_named_fields, fields })
    }

    /// The variant with each field in its local variable, as a pattern or as an expression.
    pub fn with_locals(&self) -> TokenStream {
        let path = &self.path;
        let fields = self.fields.iter().map(|Field { member, local, .. }| quote!(#member: #local));
        quote!(#path { #(#fields),* })
    }

    pub fn positional_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| field.is_positional())
    }

    pub fn tagged_fields(&self) -> impl Iterator<Item = (u8, &Ident)> {
        self.fields.iter().filter_map(|field| Some((field.tag?, &field.local)))
    }
}

impl Field {
    fn new((member, field): (Member, &syn::Field)) -> Result<Self> {
        let (mut tag, mut is_skipped, mut allows_nan) = (None, false, false);
        read_options(&field.attrs, |name, option| {
            match name {
                "tag" => tag = Some(option.value()?.parse::<LitInt>()?.base10_parse()?),
                "skip" => is_skipped = true,
                "allow_nan" => allows_nan = true,
                _ => return Err(option.error("a field takes `tag = N`, `skip` or `allow_nan`")),
            }
            Ok(())
        })?;
        if u8::from(tag.is_some()) + u8::from(is_skipped) + u8::from(allows_nan) > 1 {
            return Err(Error::new_spanned(member, "a field takes only one of the options"));
        }
        Ok(Self { local: format_ident!("_{}", member), member, tag, is_skipped, allows_nan })
    }

    pub fn is_positional(&self) -> bool {
        self.tag.is_none() && !self.is_skipped
    }

    /// A reference to what is written for the field.
    pub fn to_write(&self) -> TokenStream {
        let local = &self.local;
        match self.allows_nan {
            true => quote!(&::hexrank_protocol::codec::FloatBits::to_float_bits(#local)),
            false => quote!(#local),
        }
    }

    /// The field's value, given the expression that reads what [`Self::to_write`] wrote.
    pub fn value_from(&self, read: TokenStream) -> TokenStream {
        match self {
            Self { allows_nan: true, .. } => {
                quote!(::hexrank_protocol::codec::FloatBits::from_float_bits(#read))
            }
            _ if self.is_positional() => read,
            _ => quote!(::core::default::Default::default()),
        }
    }
}

fn read_options(
    attributes: &[Attribute],
    mut read: impl FnMut(&str, &ParseNestedMeta<'_>) -> Result<()>,
) -> Result<()> {
    let mut ours = attributes.iter().filter(|attribute| attribute.path().is_ident("codec"));
    ours.try_for_each(|attribute| {
        attribute
            .parse_nested_meta(|option| read(&option.path.require_ident()?.to_string(), &option))
    })
}
