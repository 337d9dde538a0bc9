//! Latency events: the times that something took longer than `latency-monitor-threshold`.

use std::collections::VecDeque;

use super::Diagnostics;
use crate::env::Env;
use crate::host::Nanos;

const SAMPLES: usize = 160;

#[derive(Default)]
pub struct LatencyEvent {
    /// Unix seconds, each with its worst duration in milliseconds. Oldest first.
    pub samples: VecDeque<(i64, u64)>,
    pub worst: u64,
}

impl Diagnostics {
    #[inline]
    pub fn note_latency(&self, env: &Env, name: &'static str, duration: Nanos) {
        if (1..=duration.millis()).contains(&env.config.latency_monitor_threshold) {
            self.latency.lock().entry(name).or_default().add(env.now.0 / 1000, duration.millis());
        }
    }
}

impl LatencyEvent {
    fn add(&mut self, second: i64, millis: u64) {
        self.worst = self.worst.max(millis);
        match self.samples.back_mut() {
            Some((last, worst)) if *last == second => *worst = millis.max(*worst),
            _ => self.samples.push_back((second, millis)),
        }
        if self.samples.len() > SAMPLES {
            self.samples.pop_front();
        }
    }
}
