//! How everything here is timed.

use std::time::{Duration, Instant};

use rushlight_engine::probe::Trial;
use rushlight_train::Result;

/// A sample lasts at least a fifth of the whole time, within these limits, so that starting it and
/// waiting for it count for little.
const SHORTEST_SAMPLE: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(20)];
/// With five, one outlier does not move the quartiles. Work that is far too slow for that gets three.
const FEWEST_SAMPLES: [usize; 2] = [3, 5];
const FAR_TOO_SLOW: u32 = 5;

/// The seconds that one repetition took.
#[derive(Clone, Copy, Debug)]
pub struct Seconds {
    pub median: f64,
    pub least: f64,
    /// Half the distance between the quartiles, as a share of the median.
    pub spread: f64,
}

/// Samples for about `duration`. `sample` repeats the work so many times, and says how long that took.
pub fn sample(
    duration: Duration,
    mut sample: impl FnMut(usize) -> Result<Duration>,
) -> Result<Seconds> {
    let shortest = (duration / 5).clamp(SHORTEST_SAMPLE[0], SHORTEST_SAMPLE[1]);
    let (mut times, mut samples) = (1, Vec::new());
    let needs_more = |samples: &[Duration]| match (samples.len(), samples.iter().sum::<Duration>())
    {
        (count, _) if count < FEWEST_SAMPLES[0] => true,
        (count, spent) if count < FEWEST_SAMPLES[1] => spent / FAR_TOO_SLOW < duration,
        (_, spent) => spent < duration,
    };
    while needs_more(&samples) {
        match sample(times)? {
            // Finding the length also warms up. Any one sample may be long for a passing reason.
            short if short < shortest && samples.len() < 2 => {
                samples.clear();
                times *= 2;
            }
            long => samples.push(long),
        }
    }
    samples.sort();
    let at = |index: usize| samples[index].as_secs_f64() / times as f64;
    let (median, quarter) = (at(samples.len() / 2), samples.len() / 4);
    let spread = (at(samples.len() - 1 - quarter) - at(quarter)) / 2.0 / median;
    Ok(Seconds { median, least: at(0), spread })
}

pub fn time(duration: Duration, mut run: impl FnMut(usize) -> Result<()>) -> Result<Seconds> {
    sample(duration, |times| {
        let start = Instant::now();
        run(times)?;
        Ok(start.elapsed())
    })
}

pub fn time_trial(duration: Duration, trial: &mut dyn Trial) -> Result<Seconds> {
    time(duration, |times| Ok(trial.run(times)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_first_run_and_an_outlier_do_not_move_the_median() {
        let mut calls = 0;
        let seconds = sample(Duration::from_millis(100), |times| {
            calls += 1;
            let pause = if calls == 1 || calls == 14 { 30_000 } else { 0 };
            Ok(Duration::from_micros(pause + 25 * times as u64))
        });
        let Seconds { median, least, .. } = seconds.unwrap();
        assert!((median - 25e-6).abs() < 1e-12 && least == median, "{median} {least}");
    }
}
