//! Collects what each round measured, and prints medians with their spread as Markdown.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::contender::Contender;

pub type Record<'a> = &'a mut dyn FnMut(Measure, f64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    ColdTime,
    ColdTimeInTurns,
    ColdWrites,
    ColdGets,
    ColdCpu,
    ColdServerCpu,
    SettledMemory,
    PeakMemory,
    IdleCpu,
    FirstPassCpu,
    PassCpu,
    CallCpu,
    EditMedian,
    EditTail,
    EditRequests,
    EditCpu,
    EditCall,
    ChurnRequests,
    ChurnCpu,
    CachedListTime,
    RestartFirstEdit,
    RestartEditMedian,
    RestartEditTail,
    RestartTime,
    RestartRequests,
    RestartCpu,
    RestartServerCpu,
    RelistTime,
    RelistRequests,
    RelistCpu,
    RelistServerCpu,
}

impl Measure {
    pub fn title(self) -> &'static str {
        match self {
            Self::ColdTime => "Cold start to converged, s",
            Self::ColdTimeInTurns => "In turns with the floor, times its time",
            Self::ColdWrites => "Cold start: writes a parent",
            Self::ColdGets => "Cold start: GETs a parent",
            Self::ColdCpu => "Cold start: CPU, s",
            Self::ColdServerCpu => "Cold start: server CPU, s",
            Self::SettledMemory => "Memory, settled, MiB",
            Self::PeakMemory => "Memory, peak, MiB",
            Self::IdleCpu => "Idle: CPU, % of a core",
            Self::FirstPassCpu => "First pass over a converged parent, CPU, µs",
            Self::PassCpu => "Later pass over it, CPU, µs",
            Self::CallCpu => "The plugin call alone, CPU, µs",
            Self::CachedListTime => "A bare client lists all, possibly stale, s",
            Self::EditMedian => "Edit latency, p50, ms",
            Self::EditTail => "Edit latency, p99, ms",
            Self::EditRequests => "Requests an edit",
            Self::EditCpu => "CPU an edit, ms",
            Self::EditCall => "Plugin call in an edit, ms",
            Self::ChurnRequests => "Churn: requests",
            Self::ChurnCpu => "Churn: CPU, s",
            Self::RestartFirstEdit => "Restart to first edit served, s",
            Self::RestartEditMedian => "Restart: edit latency, p50, ms",
            Self::RestartEditTail => "Restart: edit latency, p99, ms",
            Self::RestartTime => "Restart to quiet, s",
            Self::RestartRequests => "Restart: requests",
            Self::RestartCpu => "Restart: CPU, s",
            Self::RestartServerCpu => "Restart: server CPU, s",
            Self::RelistTime => "Relist to quiet, s",
            Self::RelistRequests => "Relist: requests",
            Self::RelistCpu => "Relist: CPU, s",
            Self::RelistServerCpu => "Relist: server CPU, s",
        }
    }
}

pub struct Figures {
    pub contenders: BTreeSet<Contender>,
    by_size: BTreeMap<usize, BTreeMap<(Measure, Contender), Vec<f64>>>,
}

impl Figures {
    pub fn new(contenders: &[Contender]) -> Self {
        Self { contenders: contenders.iter().copied().collect(), by_size: BTreeMap::new() }
    }

    pub fn add(&mut self, size: usize, contender: Contender, measure: Measure, value: f64) {
        eprintln!("    {}: {}: {}", contender.name(), measure.title(), rounded(value));
        self.by_size.entry(size).or_default().entry((measure, contender)).or_default().push(value);
    }

    pub fn largest_size(&self) -> usize {
        self.by_size.keys().next_back().copied().unwrap_or_default()
    }

    pub fn values(&self, size: usize, measure: Measure, contender: Contender) -> Option<&[f64]> {
        Some(self.by_size.get(&size)?.get(&(measure, contender))?)
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (&size, values) in &self.by_size {
            let names: Vec<_> = self.contenders.iter().map(|contender| contender.name()).collect();
            writeln!(f, "| {size} parents | {} |\n|---|{}", names.join(" | "), "--:|".repeat(names.len()))?;
            for measure in values.keys().map(|(measure, _)| *measure).collect::<BTreeSet<_>>() {
                let cells =
                    self.contenders.iter().map(|it| self.values(size, measure, *it).map(cell).unwrap_or_default());
                writeln!(f, "| {} | {} |", measure.title(), cells.collect::<Vec<_>>().join(" | "))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// The median, then the least and the greatest if they differ.
fn cell(values: &[f64]) -> String {
    let [least, median, greatest] = [0.0, 0.5, 1.0].map(|share| rounded(quantile(values, share)));
    if least == greatest { median } else { format!("{median} ({least}–{greatest})") }
}

/// To three significant digits, or a whole number.
pub fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0, 0.1].iter().filter(|bound| value < **bound).count();
    if value.fract() == 0.0 { format!("{value}") } else { format!("{value:.decimals$}") }
}

pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let position = (sorted.len() - 1) as f64 * share;
    sorted[position.floor() as usize].midpoint(sorted[position.ceil() as usize])
}
