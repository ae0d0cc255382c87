//! From what a plugin wants and what exists, to the changes between them. No I/O happens here.

mod answer;
mod blocked;
mod children;
mod documents;
pub mod fields;
mod marks;
mod merge;
mod order;
mod orphaning;
mod pace;
mod recall;
mod status;
mod step;

pub use answer::{Answer, Checker, Report, Wanted};
pub use blocked::Blocked;
pub use children::{Phase, Plan, plan};
pub use documents::*;
pub use marks::{Marker, guarded, overlaid};
pub use merge::parent_patch;
pub use order::tier;
pub use orphaning::Tripwire;
pub use pace::Pace;
pub use recall::{Recall, Seen, fingerprint};
pub use status::{StatusRules, status_patch};
pub use step::{Action, Step, decide};
