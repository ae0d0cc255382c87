//! A watch repeats the reply to each of our writes, byte for byte. Recognising it is cheaper than parsing it.

use std::collections::HashMap;
use std::hash::{BuildHasher as _, RandomState};

use parking_lot::Mutex;

use crate::object::{Name, Object, ResourceVersion};

/// Some never come: the write changed nothing, nobody watches the object, or the watch was first.
const MOST_EXPECTED: usize = 1024;

#[derive(Default)]
pub(super) struct Echoes {
    /// Secret, so that nobody can make an event pass for a reply.
    key: RandomState,
    expected: Mutex<HashMap<u64, (Name, ResourceVersion)>>,
}

impl Echoes {
    pub fn expect(&self, reply: &str, object: &Object) {
        let mut expected = self.expected.lock();
        if expected.len() >= MOST_EXPECTED {
            expected.clear();
        }
        expected.insert(self.key.hash_one(reply.trim_end()), (object.name().clone(), object.version().clone()));
    }

    /// Which write a line of a watch repeats. A deletion never counts, though it may have a reply's text.
    pub fn recognise(&self, line: &str) -> Option<(Name, ResourceVersion)> {
        let starts = [r#"{"type":"ADDED","object":"#, r#"{"type":"MODIFIED","object":"#];
        let object = starts.iter().find_map(|start| line.strip_prefix(start))?.trim_end().strip_suffix('}')?;
        self.expected.lock().remove(&self.key.hash_one(object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Kind;

    fn expecting(replies: usize) -> Echoes {
        let echoes = Echoes::default();
        for reply in (1..=replies).map(reply) {
            echoes.expect(&format!("{reply}\n"), &Object::parse(&Kind::namespace(), &reply).unwrap());
        }
        echoes
    }

    fn reply(version: usize) -> String {
        format!(r#"{{"metadata":{{"name":"a","resourceVersion":"{version}"}}}}"#)
    }

    #[test]
    fn only_the_very_reply_is_an_echo_and_never_as_a_deletion() {
        let echoes = expecting(1);
        let event = |kind: &str, object: String| format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n");
        assert_eq!(echoes.recognise(&event("DELETED", reply(1))), None);
        assert_eq!(echoes.recognise(&event("MODIFIED", reply(2))), None);
        assert_eq!(
            echoes.recognise(&event("ADDED", reply(1))),
            Some((Name::new("", "a"), ResourceVersion("1".into())))
        );
    }

    #[test]
    fn echoes_that_never_come_do_not_pile_up() {
        assert!(expecting(3 * MOST_EXPECTED).expected.lock().len() <= MOST_EXPECTED);
    }
}
