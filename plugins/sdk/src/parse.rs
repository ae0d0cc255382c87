//! Between JSON and the plugin's types. An error names the field that did not fit.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Kind, Plugin, Result};

pub(crate) fn to_value(value: impl Serialize) -> Value {
    serde_json::to_value(value).expect("a value given to the SDK must serialize as JSON")
}

pub(crate) fn parse<T: DeserializeOwned>(what: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| misfit(what, json, &error))
}

pub(crate) fn object<K: Kind + DeserializeOwned>(json: &str) -> Result<K> {
    parse(&K::kind(&()), json)
}

pub(crate) fn status<S: DeserializeOwned>(kind: &str, json: &str) -> Result<S> {
    serde_json::from_str(json).map_err(|error| misfit(&format!("status of the {kind}"), json, &error))
}

pub(crate) fn plugin<P: Plugin>(config: &str) -> Result<P> {
    // Serde reads a unit struct from null, not from an empty map.
    match size_of::<P>() {
        0 if config == "{}" => parse("config", "null").or_else(|_| parse("config", config)),
        0 => Err(Error::invalid("this plugin takes no config: remove it from the settings file")),
        _ => parse("config", config),
    }
}

/// After a failed first pass, the status holds only the host's own fields. That counts as no status,
/// or a status type with a required field would make the parent unreadable for good.
pub(crate) fn parent<K: Kind + DeserializeOwned>(json: &str) -> Result<K> {
    object(json).or_else(|error| without_hosts_status(json).and_then(|json| object(&json).ok()).ok_or(error))
}

fn without_hosts_status(json: &str) -> Option<String> {
    let Value::Object(mut parent) = json.parse().ok()? else { return None };
    let is_hosts = |status: &Map<_, _>| status.keys().all(|key| key == "conditions" || key == "observedGeneration");
    parent.remove("status")?.as_object().is_some_and(is_hosts).then(|| Value::Object(parent).to_string())
}

fn misfit(what: &str, json: &str, error: &serde_json::Error) -> Error {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let line_start: usize = json.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    match path_at(json.get(..line_start + error.column()).unwrap_or_default()) {
        path if path.is_empty() => Error::Invalid(format!("cannot read the {what}: {cause}")),
        path => Error::Invalid(format!("cannot read the {what} at {path}: {cause}")),
    }
}

/// The path of the value in which a prefix of a JSON text ends. Working it out only after a failure
/// keeps the tracking out of every deserializer, where it would double their size.
fn path_at(prefix: &str) -> String {
    enum Step<'a> {
        Key(&'a str),
        Index(usize),
    }
    let (mut steps, mut last_string, mut open_quote, mut escaped) = (Vec::new(), "", None, false);
    for (at, byte) in prefix.bytes().enumerate() {
        match (open_quote, byte, steps.last_mut()) {
            (Some(start), b'"', _) if !escaped => (last_string, open_quote) = (&prefix[start + 1..at], None),
            (Some(_), ..) => escaped = !escaped && byte == b'\\',
            (None, b'"', _) => open_quote = Some(at),
            (None, b'{', _) => steps.push(Step::Key("")),
            (None, b'[', _) => steps.push(Step::Index(0)),
            (None, b'}' | b']', _) => drop(steps.pop()),
            (None, b':', Some(Step::Key(key))) => *key = last_string,
            (None, b',', Some(Step::Key(key))) => *key = "",
            (None, b',', Some(Step::Index(index))) => *index += 1,
            _ => {}
        }
    }
    let steps = steps.iter().map(|step| match step {
        Step::Key("") => String::new(),
        Step::Key(key) => format!(".{key}"),
        Step::Index(index) => format!("[{index}]"),
    });
    steps.collect::<String>().trim_start_matches('.').to_owned()
}
