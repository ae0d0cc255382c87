//! The patch to a parent's status, if it differs. Conditions merge by type.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

use super::Report;
use super::merge::{difference, patched_fields, same};
use crate::object::{Failure, Object, Truth, printable, truncated};

const LONGEST_MESSAGE: usize = 4096;
const SYNCED: &str = "Synced";

#[derive(Clone, Copy, Debug)]
pub struct StatusRules<'a> {
    pub manager: &'a str,
    /// Whether the plugin defines the kind, so that the host adds `observedGeneration` and `Synced`.
    pub defined: bool,
    /// Without one, writing the status raises the generation, so no generation is recorded.
    pub subresource: bool,
}

/// `trouble` is why the parent is not in sync; `now` gives the time of a transition.
pub fn status_patch(
    parent: &Object,
    report: &Report,
    trouble: Option<&Failure>,
    rules: StatusRules<'_>,
    now: &dyn Fn() -> String,
) -> Option<Value> {
    let mut desired = report.status.clone().unwrap_or_else(|| json!({}));
    let patched = patched_fields(parent, rules.manager, if rules.subresource { "status" } else { "" });
    let ours = if report.status.is_some() { &patched["f:status"] } else { &Value::Null };

    let listed = desired.as_object_mut()?.remove("conditions");
    let listed = listed.as_ref().and_then(Value::as_array).into_iter().flatten();
    let mut conditions: Vec<Value> = listed.filter(|it| it["type"].is_string()).cloned().collect();
    let generation = (rules.subresource && parent.generation() > 0).then_some(parent.generation());
    if rules.defined {
        conditions.retain(|condition| condition["type"] != SYNCED);
        conditions.push(match trouble {
            Some(it) => condition(SYNCED, Truth::False, &it.reason.to_string(), &it.message, generation),
            None => condition(SYNCED, Truth::True, SYNCED, "", generation),
        });
        desired["observedGeneration"] = generation.into();
    }
    conditions
        .extend(report.conditions.iter().map(|it| condition(&it.name, it.status, &it.reason, &it.message, generation)));

    let live = parent.status();
    let mut patch = difference(&desired, &live, ours);
    patch.remove("conditions");
    let live_conditions = live["conditions"].as_array().map_or(&[][..], Vec::as_slice);
    let merged = merge_conditions(conditions, live_conditions, &ours["f:conditions"], rules, now);
    let differs = |(merged, live): (&Cow<'_, Value>, &Value)| !std::ptr::eq(&**merged, live) && !same(merged, live);
    if merged.len() != live_conditions.len() || merged.iter().zip(live_conditions).any(differs) {
        patch.insert("conditions".into(), merged.into_iter().map(Cow::into_owned).collect());
    }
    (!patch.is_empty()).then(|| json!({"status": patch}))
}

fn condition(name: &str, status: Truth, reason: &str, message: &str, generation: Option<i64>) -> Value {
    let lines: Vec<_> = message.lines().map(printable).collect();
    let mut condition = Map::new();
    condition.insert("type".into(), name.into());
    condition.insert("status".into(), json!(status));
    condition.insert("reason".into(), reason.into());
    condition.insert("message".into(), truncated(&lines.join("\n"), LONGEST_MESSAGE).into());
    condition.extend(generation.map(|generation| ("observedGeneration".into(), generation.into())));
    condition.into()
}

fn merge_conditions<'a>(
    desired: Vec<Value>,
    live: &'a [Value],
    ours: &Value,
    rules: StatusRules<'_>,
    now: &dyn Fn() -> String,
) -> Vec<Cow<'a, Value>> {
    let dropped = |condition: &Value| {
        let made_by_us = || ours[format!("k:{}", json!({"type": condition["type"]}))].get(".").is_some();
        !desired.iter().any(|it| it["type"] == condition["type"]) && made_by_us()
    };
    let mut merged: Vec<_> = live.iter().filter(|condition| !dropped(condition)).map(Cow::Borrowed).collect();
    for mut condition in desired {
        let before = live.iter().find(|it| it["type"] == condition["type"]);
        let since = before.filter(|before| before["status"] == condition["status"]).map(|it| &it["lastTransitionTime"]);
        condition["lastTransitionTime"] =
            since.filter(|time| time.is_string()).cloned().unwrap_or_else(|| now().into());
        // Built-in kinds store no empty message, and most of their conditions have no generation.
        let is_optional = |key: &str, value: &Value| value == "" || key == "observedGeneration" && !rules.defined;
        let unchanged = before.is_some_and(|before| {
            let stored = |(key, value): (&String, &Value)| {
                same(value, &before[key]) || is_optional(key, value) && before[key].is_null()
            };
            condition.as_object().is_some_and(|fields| fields.iter().all(stored))
        });
        match merged.iter_mut().find(|it| it["type"] == condition["type"]) {
            Some(slot) => *slot = before.filter(|_| unchanged).map_or(Cow::Owned(condition), Cow::Borrowed),
            None => merged.push(Cow::Owned(condition)),
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::{Condition, Kind};

    #[test]
    fn conditions_keep_their_time_and_other_writers_entries() {
        let entry = |name: &str, status: &str, time: &str| json!({"type": name, "status": status, "reason": "R", "message": "", "observedGeneration": 2, "lastTransitionTime": time});
        let ours = json!({"f:status": {"f:gone": {}, "f:conditions": {"k:{\"type\":\"Old\"}": {".": {}}}}});
        let managed =
            json!([{"manager": "offshoot/p", "operation": "Update", "subresource": "status", "fieldsV1": ours}]);
        let live = ["Theirs", "Same", "Flipped", "Old"].map(|name| entry(name, "True", "then"));
        let parent = json!({
            "metadata": {"name": "a", "generation": 2, "managedFields": managed},
            "status": {"gone": 1, "theirs": 1, "conditions": live},
        });
        let parent = Object::from_value(&Kind::namespace(), &parent).unwrap();
        let set = |name: &str, status| Condition { name: name.into(), status, reason: "R".into(), message: "".into() };
        let conditions = vec![set("Same", Truth::True), set("Flipped", Truth::False)];
        let report = Report { status: Some(json!({})), conditions, events: Vec::new() };
        let rules = StatusRules { manager: "offshoot/p", defined: false, subresource: true };
        let merged = [entry("Theirs", "True", "then"), entry("Same", "True", "then"), entry("Flipped", "False", "now")];
        let patch = status_patch(&parent, &report, None, rules, &|| "now".into());
        assert_eq!(patch, Some(json!({"status": {"gone": null, "conditions": merged}})));
        assert_eq!(status_patch(&parent, &Report::default(), None, rules, &|| "now".into()), None);
    }
}
