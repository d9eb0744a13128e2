//! Chooses the number of threads by trying it. Results do not depend on the choice.
//!
//! No rule can know it: traffic between two cores costs five times as much if they share no cache,
//! and another program may want them at any moment.

/// A trial lasts about this long, so that waking threads and moving data between caches count for little.
const TRIAL_SECONDS: f64 = 2e-3;
const STRETCH_SECONDS: f64 = 25e-3;
/// Between trials goes this many times the time that the last one lost.
const PATIENCE: f64 = 100.0;
/// A trial must be at least this much quicker to win.
const MARGIN: f64 = 0.95;

/// Each level has about half the threads of the one before.
pub struct Pace {
    levels: usize,
    level: usize,
    /// At the present level.
    seconds_per_step: Option<f64>,
    seconds_until_trial: f64,
    tries_fewer: bool,
}

impl Pace {
    pub fn new(levels: usize) -> Self {
        Self {
            levels,
            level: 0,
            seconds_per_step: None,
            seconds_until_trial: 0.0,
            tries_fewer: true,
        }
    }

    /// The level to use next, and for how many steps at most.
    pub fn next(&self) -> (usize, usize) {
        let Some(step) = self.seconds_per_step.filter(|_| self.levels > 1) else {
            return (0, if self.levels > 1 { 1 } else { usize::MAX });
        };
        let steps = |seconds: f64| (seconds / step).ceil().max(1.0) as usize;
        if self.seconds_until_trial > 0.0 {
            return (
                self.level,
                steps(STRETCH_SECONDS.min(self.seconds_until_trial.max(TRIAL_SECONDS))),
            );
        }
        let fewer = self.level == 0 || (self.tries_fewer && self.level + 1 < self.levels);
        (if fewer { self.level + 1 } else { self.level - 1 }, steps(TRIAL_SECONDS))
    }

    pub fn record(&mut self, level: usize, steps: usize, seconds: f64) {
        let measured = seconds / steps as f64;
        match self.seconds_per_step.replace(measured) {
            None => self.seconds_until_trial = 20.0 * measured,
            Some(_) if level == self.level => self.seconds_until_trial -= seconds,
            Some(present) if measured < present * MARGIN => {
                (self.tries_fewer, self.level) = (level > self.level, level);
                self.seconds_until_trial = STRETCH_SECONDS;
            }
            Some(present) => {
                (self.tries_fewer, self.seconds_per_step) = (level < self.level, Some(present));
                self.seconds_until_trial =
                    STRETCH_SECONDS.max(PATIENCE * (seconds - present * steps as f64));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean time of a step over ten simulated seconds, given the time at each level.
    fn mean_step(pace: &mut Pace, step_seconds: [f64; 4]) -> f64 {
        let (mut seconds, mut taken) = (0.0, 0);
        while seconds < 10.0 {
            let (level, steps) = pace.next();
            pace.record(level, steps, step_seconds[level] * steps as f64);
            (seconds, taken) = (seconds + step_seconds[level] * steps as f64, taken + steps);
        }
        seconds / taken as f64
    }

    #[test]
    fn it_follows_the_quickest_level_at_little_cost() {
        let mut pace = Pace::new(4);
        for times in
            [[1.0, 2.0, 4.0, 8.0], [9.0, 3.0, 1.0, 2.0], [1.0, 1.5, 2.0, 4.0], [7.0, 5.0, 2.0, 1.0]]
        {
            let mean = mean_step(&mut pace, times.map(|time| time * 1e-4));
            assert!(mean < 1.05e-4, "{times:?}: {mean}");
        }
    }
}
