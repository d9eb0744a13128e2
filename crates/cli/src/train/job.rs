//! From flags and files to a job.

use std::num::NonZeroUsize;

use anyhow::Result;
use rushlight_data::{Encoding, Labelled, Source};
use rushlight_train::{Job, Model, Outline, Profile, Ranks, Recipe, Settings, Stage, Validation};

use super::arguments::{Arguments, HeldOut};
use super::together::locate;
use crate::inspect;

/// Reads all the data, the test part too, so that no fault in it waits for the end of training.
pub fn prepare(
    arguments: &Arguments,
    (source, ranks): (&Source, Ranks),
    profile: &mut Profile,
    notes: &mut Vec<String>,
) -> Result<(Job, Option<Labelled>)> {
    let (reading, mut choices) = (arguments.text.reading(), arguments.columns.choices(source));
    let earlier = arguments.init.as_deref().map(Model::outline).transpose()?.flatten();
    // Weights fit only the inputs that they were trained on.
    let inherited = earlier.as_ref().filter(|_| !choices.unscaled).map(|x| x.encoding.clone());
    let samples = source
        .train(&inherited.as_ref().map_or(reading.clone(), |x| x.reading(reading.clone())))?;
    let is_free_table = samples.table().is_some() && !choices.unscaled && arguments.init.is_none();
    let usual_recipe = if is_free_table { Recipe::Table } else { Recipe::Plain };
    let recipe = arguments.recipe.or(earlier.as_ref().map(Outline::recipe)).unwrap_or(usual_recipe);
    choices.keep_numbers |= arguments.init.is_some();
    choices.mark_missing = recipe == Recipe::Table;
    let (encoding, data) = match inherited {
        Some(encoding) => {
            let target = encoding.target.name();
            notes.push(format!("reading the data as the --init model does, to predict `{target}`"));
            let data = encoding.labelled(samples, notes)?;
            (encoding, data)
        }
        None => Encoding::fit(samples, &choices, notes)?,
    };
    notes.extend(inspect::columns_in_brief(&encoding));
    let mut labelled = |samples| encoding.labelled(samples, notes);
    let test = source.test()?.filter(|test| test.has_labels()).map(&mut labelled).transpose()?;
    let validation = match &arguments.validation {
        None => Validation::Folds,
        Some(HeldOut::Share(share)) => Validation::Share(*share),
        Some(HeldOut::File(path)) => Validation::Rows(labelled(
            locate(path, ranks)?.test_or_all(&encoding.reading(reading))?,
        )?),
    };
    profile.lap(Stage::Reading);
    let usual = Settings::usual(recipe, data.rows.len());
    let usual = earlier.map_or(usual.clone(), |earlier| earlier.shape(usual));
    let settings = Settings {
        recipe,
        members: arguments.members.or(arguments.sweep).map_or(usual.members, usize::from),
        is_sweep: arguments.sweep.is_some(),
        hidden: arguments.hidden.as_ref().map_or(&usual.hidden, |widths| &widths.0).clone(),
        schedule: arguments.schedule.unwrap_or(usual.schedule),
        warm_up: arguments.warmup,
        distance: arguments.loss,
        patience: arguments.patience.map(NonZeroUsize::get),
        epochs: arguments.epochs.map(NonZeroUsize::get).or(usual.epochs),
        batch: arguments.batch.map(NonZeroUsize::get).or(usual.batch),
        shuffle: !arguments.no_shuffle,
        ..arguments.step.settings(usual)
    };
    Ok((Job { encoding, data, validation, init: arguments.init.clone(), settings }, test))
}
