//! Measurements as tables: a row for each piece of work, and columns for each way of doing it.

use indicatif::HumanCount;
use rushlight_bench::{Measurement, Section};

use crate::terminal::{Table, figure};

/// A table for each device, and within it for each set of ways.
pub fn of(section: &Section) -> Vec<Table> {
    let by_name = grouped(&section.measurements, |x| (&x.device, &x.name));
    let alike = grouped(by_name, |named| (&named[0].device, &named[0].way));
    alike.iter().map(|names| table(&names.concat())).collect()
}

/// `items` in groups of equal keys, each where its first item was.
pub fn grouped<T, K: PartialEq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut groups: Vec<Vec<T>> = Vec::new();
    for item in items {
        match groups.iter_mut().find(|group| key(&group[0]) == key(&item)) {
            Some(group) => group.push(item),
            None => groups.push(vec![item]),
        }
    }
    groups
}

fn table(measurements: &[&Measurement]) -> Table {
    let all = || measurements.iter().copied();
    let ways: Vec<_> = grouped(all(), |x| &x.way).into_iter().map(|group| group[0]).collect();
    let has_model = all().any(|x| x.model_us.is_some());
    let mut header = vec![measurements[0].device.clone(), "size".to_owned()];
    for Measurement { way, rate, .. } in &ways {
        header.push(way.clone());
        header.extend(rate.iter().flat_map(|rate| [rate.unit.to_owned(), "share".to_owned()]));
    }
    header.extend(has_model.then(|| "model".to_owned()));

    let row = |same: Vec<&Measurement>| {
        let Measurement { name, size, shape, .. } = same[0];
        let size = shape.clone().unwrap_or(HumanCount(*size as u64).to_string());
        let mut row = vec![name.clone(), size];
        for way in &ways {
            let end = row.len() + if way.rate.is_some() { 3 } else { 1 };
            row.extend(same.iter().filter(|x| x.way == way.way).flat_map(|x| cells(x)));
            row.resize(end, String::new());
        }
        row.extend(same.iter().find_map(|x| x.model_us).map(time));
        row
    };
    Table { header, rows: grouped(all(), |x| (&x.name, x.size)).into_iter().map(row).collect() }
}

fn cells(Measurement { us, spread, rate, .. }: &Measurement) -> Vec<String> {
    let mut cells = vec![format!("{} ±{:2.0}%", time(*us), spread * 100.0)];
    cells.extend(rate.iter().flat_map(|x| [figure(x.rate), format!("{:.0}%", x.share * 100.0)]));
    cells
}

fn time(us: f64) -> String {
    if us < 1e4 { format!("{} us", figure(us)) } else { format!("{} ms", figure(us / 1e3)) }
}
