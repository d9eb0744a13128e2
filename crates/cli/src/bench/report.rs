//! The benchmarks as a page: a roofline for each device, and each benchmark's plots and tables.

use anyhow::Result;
use rushlight_bench::{Benchmark, Measurement, Section, Subject};

use super::introduce;
use super::tables::{self, grouped};
use crate::chart::{Bars, Lines, Scale, Series};
use crate::page::Page;

pub fn page(subjects: &[Subject], sections: &[Section]) -> Result<Page> {
    let mut page = Page::new("What each device can do");
    page.list(subjects.iter().flat_map(introduce));
    page.paragraph(
        "Each time is a median, with half the distance between its quartiles. \
         A share is the rate over the device's ceiling, which data in a cache can pass.",
    );
    if let Some(training) = sections.iter().find(|x| x.benchmark == Benchmark::Train) {
        page.heading("Roofline");
        page.paragraph(
            "Left of the corner memory limits a step, and right of it arithmetic does. \
             A step far below the roof is too short to fill the device.",
        );
        page.charts(subjects.iter().map(|x| roofline(x, &training.measurements).svg()))?;
    }
    for section in sections {
        page.heading(section.benchmark.name());
        page.paragraph(section.benchmark.summary());
        page.list(section.findings.iter().cloned());
        let by_name = grouped(&section.measurements, |x| &x.name);
        let (curves, single): (Vec<_>, Vec<_>) =
            by_name.into_iter().partition(|named| has_sizes(named));
        let lines = curves.iter().map(|named| against_size(named).svg());
        let single = grouped(single.concat(), |x| &x.device);
        page.charts(lines.chain(single.iter().map(|on_device| times(on_device).svg())))?;
        tables::of(section).iter().for_each(|table| page.table(table));
    }
    Ok(page)
}

fn has_sizes(named: &[&Measurement]) -> bool {
    named.iter().any(|x| x.device == named[0].device && x.size != named[0].size)
}

fn against_size(named: &[&Measurement]) -> Lines {
    let series = |alike: Vec<&Measurement>| Series {
        name: format!("{}, {}", alike[0].device, alike[0].way),
        points: alike.iter().map(|x| (x.size as f64, x.rate.map_or(x.us, |x| x.rate))).collect(),
        is_joined: true,
    };
    Lines {
        title: named[0].name.clone(),
        scale: Scale::Logarithmic,
        axes: ["size", named[0].rate.map_or("microseconds", |rate| rate.unit)],
        series: grouped(named.iter().copied(), |x| (&x.device, &x.way))
            .into_iter()
            .map(series)
            .collect(),
    }
}

fn times(on_device: &[&Measurement]) -> Bars {
    let bars = on_device.iter().map(|x| (x.name.clone(), x.us, x.model_us)).collect();
    Bars { title: on_device[0].device.clone(), axis: "microseconds", mark: "model", bars }
}

fn roofline(Subject { backend, info, ceilings }: &Subject, steps: &[Measurement]) -> Lines {
    let peak = ceilings.peak(backend.precision());
    let step = |x: &Measurement| {
        let point = (x.intensity?, x.rate?.rate);
        (x.device == info.device).then(|| Series {
            name: x.name.clone(),
            points: vec![point],
            is_joined: true,
        })
    };
    let (steps, corner): (Vec<_>, _) =
        (steps.iter().filter_map(step).collect(), peak / ceilings.bandwidth);
    let intensities = steps.iter().map(|step| step.points[0].0);
    let (least, most) =
        (intensities.clone().fold(corner, f64::min), intensities.fold(corner, f64::max));
    let roof = [least / 2.0, corner, most * 2.0].map(|x| (x, peak.min(x * ceilings.bandwidth)));
    Lines {
        title: format!("{} in {}", info.device, backend.precision()),
        scale: Scale::Logarithmic,
        axes: ["operations for each byte moved", "GFLOP/s"],
        series: [Series { name: "roof".to_owned(), points: roof.into(), is_joined: true }]
            .into_iter()
            .chain(steps)
            .collect(),
    }
}
