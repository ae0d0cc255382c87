//! Reads YAML and JSON files as people save them, within limits of size, nesting and aliasing.
//!
//! An error names the file and the line, and never shows the surrounding text, which may be secret.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, MessageFormatter, Options, Spanned, UserMessageFormatter};

use crate::object::{Text, printable, truncated};

/// The size limit of [`documents`].
pub const LARGEST_STREAM: usize = 64 << 20;
const DEEPEST: usize = 64;
/// What aliases may expand to, in scalars and brackets.
const MOST_REPLAYED: usize = 200_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{}: {cause}", printable(file), line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct YamlError {
    pub file: Text,
    pub line: Option<u64>,
    pub cause: String,
}

impl YamlError {
    pub fn new(file: &str, line: Option<u64>, cause: &str) -> Self {
        Self { file: file.into(), line, cause: printable(&truncated(cause, 600)).into_owned() }
    }
}

/// One document of a file, and the line on which it starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Located<T> {
    pub line: u64,
    pub value: T,
}

/// Every document of a file that is not empty.
pub fn documents(file: &str, bytes: &[u8]) -> Result<Vec<Located<Value>>, YamlError> {
    read(file, bytes, LARGEST_STREAM)
}

/// Like [`documents`], into any type.
pub fn documents_as<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<Vec<Located<T>>, YamlError> {
    read(file, bytes, LARGEST_STREAM)
}

/// The only document of a file of at most `largest` bytes, or None if it is empty.
pub fn document<T: DeserializeOwned>(file: &str, bytes: &[u8], largest: usize) -> Result<Option<T>, YamlError> {
    let mut documents = read(file, bytes, largest)?.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => {
            Err(YamlError::new(file, Some(second.line), "a second document starts here: merge it into the first"))
        }
        (first, None) => Ok(first.map(|first| first.value)),
    }
}

fn read<T: DeserializeOwned>(file: &str, bytes: &[u8], largest: usize) -> Result<Vec<Located<T>>, YamlError> {
    if bytes.len() > largest {
        let cause = format!("the file is larger than the limit of {}", super::Size(largest));
        return Err(YamlError::new(file, None, &cause));
    }
    let text = decode(bytes).map_err(|line| YamlError::new(file, line, "this is not text: save the file as UTF-8"))?;
    let documents: Vec<Spanned<T>> =
        serde_saphyr::from_str_multiple_with_options(&text, options(text.len())).map_err(|error| {
            let line = error.location().map(|location| location.line()).filter(|line| *line > 0);
            YamlError::new(file, line, &cause(&error))
        })?;
    Ok(documents
        .into_iter()
        .map(|document| Located { line: document.referenced.line(), value: document.value })
        .collect())
}

/// The error is the line of the first bad byte, where that is known.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Option<u64>> {
    // PowerShell's `>` writes UTF-16.
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| match rest.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().map_err(|_| None),
        _ => Err(None),
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest)
            .map(Cow::Borrowed)
            .map_err(|error| Some(1 + memchr::memchr_iter(b'\n', &rest[..error.valid_up_to()]).count() as u64)),
    }
}

/// The counts follow the size of the text, so that only aliases can exhaust them.
fn options(size: usize) -> Options {
    let events = 4 * size + MOST_REPLAYED + 16;
    serde_saphyr::options! {
        with_snippet: false,
        // As kubectl reads `defaultMode: 0644`.
        legacy_octal_numbers: true,
        // Templates quote what they fill in: `secrets: "true"`.
        coerce_quoted_scalars: true,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_REPLAYED },
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_events: events,
            max_nodes: events,
            max_documents: events,
            max_total_scalar_bytes: 2 * size + (16 << 20),
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn cause(error: &Error) -> String {
    match error {
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            format!("values are nested more than {DEEPEST} deep")
        }
        Error::AliasError { error, .. } => cause(error),
        Error::AliasReplayLimitExceeded { .. } => format!("aliases expand to more than {MOST_REPLAYED} values"),
        _ => UserMessageFormatter.format_message(error).into_owned(),
    }
}
