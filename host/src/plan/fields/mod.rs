//! Who owns which field of a child, and what follows from that: drift, and handing fields over.
//!
//! Values are never compared, so defaults, canonical forms and mutating webhooks cause no write.
//! Every function here is pure and linear in its input.

mod absorb;
mod drift;
mod normalise;
mod outline;
mod replicas;
mod set;
mod versions;

pub use absorb::{Absorb, absorb};
pub use drift::{Drift, drift};
pub use normalise::normalise;
pub use replicas::{release_replicas, sets_replicas};
pub use versions::{move_entries, removed_version};
