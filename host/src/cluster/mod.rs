//! The API server: reads through [`Cluster`], and writes through [`Writer`] alone.
//!
//! Nothing here retries. A hidden retry could carry a write past the end of leadership.

mod backlog;
mod connect;
mod echoes;
mod error;
mod mandate;
mod read;
mod request;
mod watch;
mod write;

pub use backlog::gather_replies;
pub use connect::{ConnectError, Connection};
pub use error::ApiError;
pub use mandate::{Mandate, Term};
pub use read::{Page, Query, Served};
pub use request::Cluster;
pub use watch::{WatchEvent, WatchStream};
pub use write::{Part, Writer};
