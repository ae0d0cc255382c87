//! Parses only those parts of a live body that the search for drift looks at.

use std::fmt;

use serde::de::{Deserialize as _, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use crate::object::{Object, Str};

/// The live body's lists where `desired` has one, in full, and the maps where `desired` has one. Of a
/// map, only the names in `desired` are kept and one other, to show that there are others. Every other
/// value reads as null. With `only_lists`, so does a map in which `desired` has no list.
pub(super) fn outline(desired: &Value, live: &Object, only_lists: bool) -> Value {
    let guide = Guide { desired, only_lists };
    if !guide.looks_inside() {
        return Value::Null;
    }
    // It fails where the live body has something other than a map.
    guide.deserialize(&mut serde_json::Deserializer::from_str(&live.json())).unwrap_or_else(|_| live.value())
}

#[derive(Clone, Copy)]
struct Guide<'a> {
    desired: &'a Value,
    only_lists: bool,
}

impl Guide<'_> {
    fn looks_inside(self) -> bool {
        match self.desired {
            Value::Object(fields) if self.only_lists => {
                fields.values().any(|desired| Self { desired, ..self }.looks_inside())
            }
            desired => desired.is_object() || desired.is_array(),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Guide<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, live: D) -> Result<Value, D::Error> {
        match self.desired {
            Value::Array(_) => Value::deserialize(live),
            _ if self.looks_inside() => live.deserialize_map(self),
            _ => IgnoredAny::deserialize(live).map(|_| Value::Null),
        }
    }
}

impl<'de> Visitor<'de> for Guide<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut live: M) -> Result<Value, M::Error> {
        let (mut kept, mut has_other) = (Map::new(), false);
        while let Some(Str(name)) = live.next_key()? {
            let desired = self.desired.get(&*name);
            let value = live.next_value_seed(Self { desired: desired.unwrap_or(&Value::Null), ..self })?;
            if desired.is_some() || !std::mem::replace(&mut has_other, true) {
                kept.insert(name.into_owned(), value);
            }
        }
        Ok(kept.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Kind;

    fn of(desired: Value, spec: Value, only_lists: bool) -> Value {
        let live = Object::from_value(&Kind::namespace(), &json!({"metadata": {}, "spec": spec})).unwrap();
        outline(&json!({"spec": desired}), &live, only_lists)["spec"].clone()
    }

    #[test]
    fn lists_stay_whole_and_maps_keep_their_names() {
        let desired = json!({"list": [], "map": {"a": 1, "gone": 1}});
        let live = json!({"list": [{"x": 1}], "map": {"a": 2}, "y": [1], "z": 1});
        let expected = |map| json!({"list": [{"x": 1}], "map": map, "y": null});
        assert_eq!(of(desired.clone(), live.clone(), false), expected(json!({"a": null})));
        assert_eq!(of(desired, live, true), expected(Value::Null));
    }

    #[test]
    fn a_map_that_became_something_else_hides_nothing() {
        let live = json!({"map": 1, "list": [1]});
        assert_eq!(of(json!({"map": {"a": []}, "list": [2]}), live.clone(), true), live);
    }
}
