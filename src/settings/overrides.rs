//! The `NODETIDE__TABLE__KEY` variables, which override keys of the config.
//!
//! A variable is always text, so the key decides how it is read: `123` is a number for `max_nodes` and a name for `id`.
//! The `config` crate's own conversion is not used for this, because it reads `off` as 0.

use std::collections::BTreeMap;

use anyhow::anyhow;
use config::Source;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use toml::de::Error;
use toml::{Table, Value};

pub struct Override {
    pub variable: String,
    /// Such as `cloud[0].max_nodes`.
    pub key: String,
}

/// Puts each variable into `table`, as text.
pub fn apply(table: &mut Table, environment: &config::Environment) -> anyhow::Result<Vec<Override>> {
    let variables = BTreeMap::from_iter(environment.collect()?).into_iter().map(|(path, value)| {
        let variable = format!("NODETIDE__{}", path.replace('.', "__").to_uppercase());
        let text = value.into_string()?;
        // Text may be in quotes, as it is in the file.
        let text = text.trim().parse().ok().filter(Value::is_str).unwrap_or(Value::String(text));
        let key = set(table, &path, text).map_err(|why| anyhow!("{variable}: {why}"))?;
        Ok(Override { variable, key })
    });
    variables.collect()
}

/// Sets the value at a path such as `cloud.0.name`, and returns its key, `cloud[0].name`.
fn set(table: &mut Table, path: &str, value: Value) -> Result<String, String> {
    let Some((first, rest)) = path.split_once('.') else {
        table.insert(path.to_owned(), value);
        return Ok(path.to_owned());
    };
    match table.entry(first).or_insert_with(|| Table::new().into()) {
        Value::Table(inner) => Ok(format!("{first}.{}", set(inner, rest, value)?)),
        Value::Array(items) => {
            let (index, rest) = rest.split_once('.').unwrap_or_default();
            let inner = (index.parse().ok().and_then(|index: usize| items.get_mut(index)?.as_table_mut()))
                .ok_or(format!("`{first}` must be followed by the number of one of its tables, from 0, and a key"))?;
            Ok(format!("{first}[{index}].{}", set(inner, rest, value)?))
        }
        _ => Err(format!("`{first}` is not a table")),
    }
}

/// A value of the config. It deserializes as TOML does, except that the text of an override is parsed first where a
/// number, a flag, a list or a table is wanted.
pub struct Setting<'a> {
    key: String,
    value: Value,
    overrides: &'a [Override],
}

impl<'a> Setting<'a> {
    pub fn new(key: &str, value: Value, overrides: &'a [Override]) -> Self {
        Self { key: key.trim_start_matches('.').to_owned(), value, overrides }
    }

    fn parsed(self) -> Self {
        let text = self.value.as_str().filter(|_| self.overrides.iter().any(|given| given.key == self.key));
        Self { value: text.and_then(|text| text.trim().parse().ok()).unwrap_or(self.value), ..self }
    }
}

macro_rules! parse_first {
    ($($method:ident($($ignored:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $ignored,)* visitor: V) -> Result<V::Value, Error> {
            self.parsed().deserialize_any(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Setting<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Self { key, value, overrides } = self;
        match value {
            Value::Table(table) => {
                let entry = |(name, value): (String, Value)| {
                    let setting = Self::new(&format!("{key}.{name}"), value, overrides);
                    (name, setting)
                };
                MapDeserializer::new(table.into_iter().map(entry)).deserialize_any(visitor)
            }
            Value::Array(items) => {
                let item = |(index, value)| Self::new(&format!("{key}[{index}]"), value, overrides);
                SeqDeserializer::new(items.into_iter().enumerate().map(item)).deserialize_any(visitor)
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.value.deserialize_enum(name, variants, visitor)
    }

    parse_first! {
        deserialize_bool() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
        deserialize_seq() deserialize_tuple(usize) deserialize_tuple_struct(&str, usize)
        deserialize_map() deserialize_struct(&str, &[&str])
    }

    forward_to_deserialize_any! { char str string bytes byte_buf unit unit_struct identifier ignored_any }
}

impl IntoDeserializer<'_, Error> for Setting<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
