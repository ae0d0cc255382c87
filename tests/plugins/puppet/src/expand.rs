//! Replaces the expressions of a script with their values, reading the cluster as they ask.

use serde_json::Value;

use crate::{host, parse, reference, split_kind, text};

pub struct Scene<'a> {
    pub parent: &'a Value,
    pub config: &'a Value,
    pub cluster: &'a host::Cluster,
}

impl Scene<'_> {
    pub fn expand(&self, node: &Value) -> Value {
        match node {
            Value::String(string) => string.replace("$name", text(&self.parent["metadata"]["name"])).into(),
            Value::Array(items) => items.iter().map(|item| self.expand(item)).collect(),
            Value::Object(map) => match map.keys().find_map(|key| self.evaluate(key, node)) {
                Some(value) => self.finish(value, node),
                None => map.iter().map(|(key, value)| (key.clone(), self.expand(value))).collect(),
            },
            other => other.clone(),
        }
    }

    fn evaluate(&self, key: &str, node: &Value) -> Option<Value> {
        let field = |name: &str| self.expand(&node[name]);
        let one = |json: Option<String>| json.map(|json| parse(&json)).unwrap_or_default();
        let each = |list: Vec<String>| list.iter().map(|json| pick(&parse(json), &node["at"])).collect();
        let value = match key {
            "$get" => one(self.cluster.get(&reference(&field(key)))),
            "$child" => one(self.cluster.child(&reference(&field(key)))),
            "$childStatus" => one(self.cluster.child_status(&reference(&field(key)))),
            "$list" | "$children" => {
                let (group, _, kind) = split_kind(text(&node[key]));
                return Some(each(match key {
                    "$list" => self.cluster.list(group, kind, field("namespace").as_str(), text(&field("labels"))),
                    _ => self.cluster.children(group, kind),
                }));
            }
            "$isCurrent" => self.cluster.is_current(&field(key).to_string()).into(),
            "$deliveryError" => self.cluster.delivery_error(text(&node["endpoint"]), text(&field(key))).into(),
            "$parent" => pick(self.parent, &node[key]),
            "$config" => pick(self.config, &node[key]),
            "$now" => host::now().into(),
            "$random" => {
                let bytes = host::random(node[key].as_u64().unwrap_or(8) as u32);
                bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into()
            }
            "$if" => {
                let value = field(key);
                let holds = node.get("equals").map_or(is_truthy(&value), |other| value == self.expand(other));
                field(if holds { "then" } else { "else" })
            }
            _ => return None,
        };
        Some(pick(&value, &node["at"]))
    }

    fn finish(&self, value: Value, node: &Value) -> Value {
        let value = if value.is_null() { self.expand(&node["or"]) } else { value };
        if node["text"] == true && !value.is_string() { value.to_string().into() } else { value }
    }
}

fn pick(value: &Value, pointer: &Value) -> Value {
    value.pointer(text(pointer)).cloned().unwrap_or_default()
}

fn is_truthy(value: &Value) -> bool {
    !(value.is_null() || *value == false || *value == "" || value.as_array().is_some_and(Vec::is_empty))
}
