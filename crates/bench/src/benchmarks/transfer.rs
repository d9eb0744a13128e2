//! What it costs to reach a GPU: copies each way, and launches.

use rushlight_engine::probe::Probe;
use rushlight_train::Result;

use crate::Rate;
use crate::lab::{Amount, Case, Lab};
use crate::random::noise;
use crate::reference::Reference;

/// Enough elements to reach any link's full rate.
const LONGEST_COPY: usize = 16_000_000;
/// Alone, and as many as the steps in one of training's graphs.
const KERNELS: [usize; 2] = [1, 32];

pub fn run(lab: &mut Lab) -> Result<()> {
    let values = noise(lab.settings.size.min(LONGEST_COPY), 0);
    for (name, to_device) in [("to device", true), ("to host", false)] {
        for count in [1].into_iter().chain(lab.sizes(LONGEST_COPY)) {
            let values = &values[..count];
            let reference = Reference::sampled(count, 1000, |at| values[at].into());
            let case = Case::new(name, size_of_val(values), Amount::None, reference);
            for (way, pinned) in [("pageable", false), ("pinned", true)] {
                let probe = Probe::Transfer { to_device, pinned };
                lab.measure(&case, way, &mut *probe.prepare(lab.backend, values)?)?;
            }
        }
    }
    // The link has a ceiling of its own: the quickest of these.
    let link = lab.measured().map(|x| x.size as f64 / x.us / 1e3).fold(0.0, f64::max);
    let latency = lab.measured().map(|x| x.us).fold(f64::INFINITY, f64::min);
    lab.measured().for_each(|x| x.rate = Some(Rate::new(x.size as f64 / x.us / 1e3, "GB/s", link)));
    lab.find(&format!(
        "a copy takes at least {latency:.1} us, and the link carries up to {link:.1} GB/s, \
         where the device's memory moves {:.0}",
        lab.ceilings.bandwidth
    ));

    for count in KERNELS {
        let reference = Reference::sampled(1, 0, |_| count as f64 * f64::from(values[0]));
        let case = Case::new("launch", count, Amount::None, reference);
        for (way, in_graph) in [("one by one", false), ("graph replay", true)] {
            let probe = Probe::Launches { count, in_graph };
            lab.measure(&case, way, &mut *probe.prepare(lab.backend, &values[..1])?)?;
        }
    }
    Ok(())
}
