//! A run's `report.html`: its verdict, its curves, its mistakes, and the columns that matter.

use anyhow::Result;
use rushlight_data::{Outcome, Target};
use rushlight_train::{Fitted, History, Predictions, Scores, Verdict};

use crate::chart::{Bars, Lines, Scale, Series};
use crate::page::Page;
use crate::terminal::Table;
use crate::{inspect, summary};

const MOST_CURVES: usize = 8;
const MOST_POINTS: usize = 1000;
const MOST_BARS: usize = 15;
/// A larger confusion matrix cannot be read, so its commonest mistakes are listed.
const MOST_CLASSES: usize = 30;
/// Each point of the calibration chart is the mean of one of so many equal groups of rows.
const GROUPS: usize = 10;

pub fn page(Fitted { model, histories, verdict, leaderboard }: &Fitted) -> Result<Page> {
    let target = &model.encoding().target;
    let mut page = Page::new(&format!("Predicting {}", target.name()));
    page.list(verdict.iter().flat_map(summary::verdict_lines));
    page.heading("Training");
    page.charts(curves(histories).into_iter().map(|chart| chart.svg()))?;
    summary::leaderboard(leaderboard).iter().for_each(|table| page.table(table));
    if let Some(verdict) = verdict {
        page.heading("On rows that were left out");
        mistakes(&mut page, verdict, target)?;
    }
    if !model.encoding().columns().is_empty() {
        page.heading("Columns");
        let all = verdict.iter().flat_map(|verdict| &verdict.importance).take(MOST_BARS);
        let bars: Vec<_> = all.map(|x| (x.column.clone(), x.loss.max(0.0), None)).collect();
        let axis = "the rise in the loss when it is shuffled";
        let chart = Bars { title: "What matters".to_owned(), axis, mark: "", bars };
        page.charts(chart.bars.iter().any(|bar| bar.1 > 0.0).then(|| chart.svg()).into_iter())?;
        page.table(&inspect::table(&model.encoding().columns()));
    }
    Ok(page)
}

fn curves(histories: &[History<Scores>]) -> Vec<Lines> {
    let chart = |title: &str, axis, value: fn(&rushlight_train::Epoch<Scores>) -> Option<f64>| {
        let curve = |(member, history): (usize, &History<Scores>)| {
            let epochs = history.epochs.iter().step_by(history.epochs.len().div_ceil(MOST_POINTS));
            let points = epochs.filter_map(|x| Some((x.number as f64, value(x)?))).collect();
            Series { name: format!("member {member}"), points, is_joined: true }
        };
        let series: Vec<_> = (1..).zip(histories).take(MOST_CURVES).map(curve).collect();
        let chart =
            Lines { title: title.to_owned(), axes: ["epoch", axis], scale: Scale::Linear, series };
        chart.series.iter().any(|series| !series.points.is_empty()).then_some(chart)
    };
    let measure = if let Some(Scores::Numbers { .. }) = histories[0].kept.validation {
        "RMSE"
    } else {
        "log loss"
    };
    let training = chart("Training rows", "loss", |epoch| Some(epoch.loss));
    let validation = chart("Validation rows", measure, |epoch| Some(epoch.validation?.loss()));
    training.into_iter().chain(validation).collect()
}

fn mistakes(
    page: &mut Page,
    Verdict { predictions, targets, .. }: &Verdict,
    target: &Target,
) -> Result<()> {
    match (predictions, target) {
        (Predictions::Classes { classes, log_probabilities }, Target::Classes { labels, .. }) => {
            let rows = log_probabilities.chunks_exact(*classes).zip(targets);
            let pairs = rows.clone().map(|(row, &right)| {
                let class = if *classes == 2 { 1 } else { Predictions::likeliest(row) };
                (
                    row[class].exp(),
                    Outcome { value: f64::from(class == right.value as usize), ..right },
                )
            });
            let axes = match classes {
                2 => ["the predicted chance of the second class", "its share of the rows"],
                _ => ["the predicted chance of being right", "the share that are"],
            };
            page.charts(
                [beside_diagonal("Calibration", axes, group_means(pairs.collect()), true).svg()]
                    .into_iter(),
            )?;
            page.table(&confusion(
                rows.map(|(row, right)| (right.value as usize, Predictions::likeliest(row)))
                    .collect(),
                labels,
            ));
        }
        (Predictions::Numbers(numbers), _) => {
            let pairs: Vec<_> = numbers.iter().copied().zip(targets.iter().copied()).collect();
            let some = pairs.iter().step_by(pairs.len().div_ceil(MOST_POINTS));
            let some = some.map(|(predicted, actual)| (*predicted, actual.value)).collect();
            let charts = [
                beside_diagonal("Predicted against actual", ["predicted", "actual"], some, false),
                beside_diagonal(
                    "Calibration",
                    ["mean predicted", "mean actual"],
                    group_means(pairs),
                    true,
                ),
            ];
            page.charts(charts.iter().map(Lines::svg))?;
        }
        _ => unreachable!("a model's predictions are of its target's kind"),
    }
    Ok(())
}

fn beside_diagonal(
    title: &str,
    axes: [&'static str; 2],
    points: Vec<(f64, f64)>,
    is_joined: bool,
) -> Lines {
    let predicted = points.iter().map(|point| point.0);
    let ends = [predicted.clone().fold(f64::MAX, f64::min), predicted.fold(f64::MIN, f64::max)];
    let series = vec![
        Series { name: "model".to_owned(), points, is_joined },
        Series {
            name: "perfect".to_owned(),
            points: ends.map(|end| (end, end)).into(),
            is_joined: true,
        },
    ];
    Lines { title: title.to_owned(), axes, scale: Scale::Linear, series }
}

/// Of predicted and actual values, in groups by the prediction.
fn group_means(mut pairs: Vec<(f64, Outcome)>) -> Vec<(f64, f64)> {
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mean = |group: &[(f64, Outcome)]| {
        let sum =
            |of: fn(&(f64, Outcome)) -> f64| group.iter().map(|x| of(x) * x.1.weight).sum::<f64>();
        (sum(|x| x.0) / sum(|_| 1.0), sum(|x| x.1.value) / sum(|_| 1.0))
    };
    pairs.chunks(pairs.len().div_ceil(GROUPS)).map(mean).collect()
}

/// From each row's actual and predicted class.
fn confusion(mut pairs: Vec<(usize, usize)>, labels: &[String]) -> Table {
    pairs.sort_unstable();
    let mut counts: Vec<_> = pairs.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect();
    if labels.len() > MOST_CLASSES {
        counts.retain(|((actual, predicted), _)| actual != predicted);
        counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let row = |&((a, b), count): &((usize, usize), usize)| {
            vec![labels[a].clone(), labels[b].clone(), count.to_string()]
        };
        let header = ["actual", "predicted", "rows"].map(str::to_owned).into();
        return Table { header, rows: counts.iter().take(MOST_CLASSES).map(row).collect() };
    }
    let empty = |label: &String| [vec![label.clone()], vec![String::new(); labels.len()]].concat();
    let mut rows: Vec<_> = labels.iter().map(empty).collect();
    counts
        .into_iter()
        .for_each(|((actual, predicted), count)| rows[actual][predicted + 1] = count.to_string());
    Table { header: [&["actual \\ predicted".to_owned()], labels].concat(), rows }
}
