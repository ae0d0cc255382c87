//! One watch request, as a stream of events. It always ends: the server closes it, or it times out.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use http_body_util::BodyExt as _;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::echoes::Echoes;
use super::read::{decode, parse};
use super::request::{Body, Call, escaped};
use super::{ApiError, Cluster, Query};
use crate::object::{Kind, Name, Object, ResourceVersion};

#[derive(Debug)]
pub enum WatchEvent {
    Present(Object),
    /// Deleted, or no longer matching the selectors.
    Gone(Object),
    /// One of our own writes, whose reply the reader already has.
    Echo(ResourceVersion),
    Bookmark(ResourceVersion),
}

pub struct WatchStream {
    kind: Kind,
    body: Body,
    echoes: Arc<Echoes>,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line break.
    scanned: usize,
    longest_silence: Duration,
}

impl Cluster {
    pub async fn watch(&self, query: &Query, from: &ResourceVersion) -> Result<WatchStream, ApiError> {
        // The server ends the watch before we would give up on it, so silence means a dead connection.
        let seconds = self.timeout.mul_f64(0.75 + fastrand::f64() * 0.15).as_secs().max(1);
        let parameters = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}");
        let url = format!("{}{parameters}&resourceVersion={}", query.url(), escaped(&from.0));
        let kind = &query.selection.kind;
        let body = self.in_time(self.send(Call::read("watch", Some(kind), url))).await?;
        let longest_silence = self.timeout.max(Duration::from_secs(2));
        let (kind, echoes) = (kind.clone(), self.echoes.clone());
        Ok(WatchStream { kind, body, echoes, buffer: BytesMut::new(), scanned: 0, longest_silence })
    }
}

impl WatchStream {
    /// None once the server has ended the watch. `has` tells whether the reader has this version of an object.
    pub async fn next(
        &mut self,
        has: impl Fn(&Name, &ResourceVersion) -> bool,
    ) -> Result<Option<WatchEvent>, ApiError> {
        loop {
            if let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.scanned..]) {
                let line = self.buffer.split_to(std::mem::take(&mut self.scanned) + offset + 1);
                let line = str::from_utf8(&line).map_err(ApiError::unanswered)?;
                return match self.echoes.recognise(line) {
                    Some((name, version)) if has(&name, &version) => Ok(Some(WatchEvent::Echo(version))),
                    _ => self.event(line).map(Some),
                };
            }
            self.scanned = self.buffer.len();
            let frame = tokio::time::timeout(self.longest_silence, self.body.frame()).await;
            match frame.map_err(|_| ApiError::Unanswered("the watch fell silent".into()))? {
                None => return Ok(None),
                Some(frame) => {
                    let frame = frame.map_err(ApiError::unanswered)?;
                    self.buffer.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
                }
            }
        }
    }

    fn event(&self, line: &str) -> Result<WatchEvent, ApiError> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }
        let Event { r#type, object } = decode(line)?;
        if r#type == "ERROR" {
            return Err(ApiError::refused(None, object.get().as_bytes(), None));
        }
        let object = parse(&self.kind, object.get())?;
        Ok(match r#type {
            "BOOKMARK" => WatchEvent::Bookmark(object.version().clone()),
            "DELETED" => WatchEvent::Gone(object),
            _ => WatchEvent::Present(object),
        })
    }
}
