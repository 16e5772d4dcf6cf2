//! Refusing unknown fields in a type that must stay lenient elsewhere: in a query string, flattened or stored.

use std::fmt;

use serde::de::value::StringDeserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// A struct that is read as if it had `deny_unknown_fields`.
pub struct Strict<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Strict<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        one(from).map(Self)
    }
}

pub fn one<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    T::deserialize(Source(from))
}

pub fn optional<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<T>, D::Error> {
    Ok(Option::<Strict<T>>::deserialize(from)?.map(|strict| strict.0))
}

pub fn optional_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<Vec<T>>, D::Error> {
    Ok(Option::<Vec<Strict<T>>>::deserialize(from)?.map(|all| all.into_iter().map(|strict| strict.0).collect()))
}

struct Source<D>(D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Source<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0.deserialize_struct(name, fields, Only(visitor, fields))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// A visitor or a map, and the keys that it may meet.
struct Only<T>(T, &'static [&'static str]);

impl<'de, V: Visitor<'de>> Visitor<'de> for Only<V> {
    type Value = V::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.expecting(formatter)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<V::Value, A::Error> {
        self.0.visit_map(Only(map, self.1))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Only<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        match self.0.next_key::<String>()? {
            Some(key) if self.1.contains(&key.as_str()) => {
                seed.deserialize(StringDeserializer::<A::Error>::new(key)).map(Some)
            }
            Some(key) => Err(Error::unknown_field(&key, self.1)),
            None => Ok(None),
        }
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.0.next_value_seed(seed)
    }
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::{Value, from_value, json};

    use crate::{BufferForm, GpuProposal, NodePoolProposal, Proposal, ShutdownProposal, Strict, WorkloadQuery};

    fn refuses<T: DeserializeOwned>(body: Value) -> bool {
        from_value::<T>(body).is_err_and(|error| error.to_string().contains("unknown field `typo`"))
    }

    #[test]
    fn nested_unknown_fields_are_refused_in_writes_only() {
        let id = json!({"namespace": "shop", "kind": "Deployment", "name": "web", "typo": 1});
        assert!(refuses::<Proposal>(json!({"filter": {"typo": "shop"}})));
        assert!(refuses::<Proposal>(json!({"workloads": [{"workload": id}]})));
        assert!(refuses::<GpuProposal>(json!({"workload": id})));
        assert!(refuses::<ShutdownProposal>(json!({"workloads": [id]})));
        assert!(refuses::<NodePoolProposal>(json!({"generated": {"typo": true}})));
        assert!(refuses::<Strict<BufferForm>>(json!({"typo": ""})));
        assert!(!refuses::<WorkloadQuery>(json!({"typo": "shop"})));
        let read = |filter: Value| from_value::<Proposal>(json!({"filter": filter})).unwrap().filter;
        assert_eq!(read(json!({"namespace": "shop"})).unwrap().namespace, "shop");
        assert_eq!(read(Value::Null), None);
    }
}
