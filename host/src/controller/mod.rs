//! One running plugin. A pass first evaluates a parent, which writes nothing, then executes the plan.

mod arrivals;
mod child;
mod departed;
mod dependencies;
mod documents;
mod engine;
mod evaluate;
mod events;
mod execute;
mod finalizer;
mod memory;
mod narrowed;
mod pass;
mod queue;
mod release;
mod report;
mod runner;
mod scope;
mod session;
mod views;
mod workers;
mod world;

pub use engine::{Assignment, Context};
pub use evaluate::{Evaluation, evaluate, evaluate_deselected};
pub use memory::Memory;
pub use narrowed::narrowing_remedy;
pub use queue::Counts;
pub use release::Release;
pub use runner::{Controller, Health};
pub use scope::Scope;
pub use views::{Moment, Views};
pub use workers::work_in_batches;
pub use world::{Read, World};
