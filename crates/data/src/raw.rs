//! An encoding as plain tables, for a runtime that has no text of ours to parse.

use std::collections::BTreeSet;

use crate::cell::{MARKERS, TRUTHS};
use crate::column::{Column, Places};
use crate::encoding::Inputs;
use crate::error::quoted;
use crate::feature::Feature;
use crate::habits::Evidence;
use crate::number::plain;
use crate::{Encoding, Scaling};

/// One column, or all of an array, and how it becomes inputs.
#[derive(Debug)]
pub enum RawInput {
    /// Numbers, of which NaN is missing and becomes 0.
    Numbers {
        /// The column's, or `x`.
        name: String,
        /// Of one row: empty for a column.
        shape: Vec<usize>,
        /// One for all elements, or one for each.
        scalings: Vec<Scaling>,
        /// Further values that are missing.
        markers: Vec<f64>,
        /// Whether a second input is 1 where the value is missing.
        marks_missing: bool,
    },
    /// Text. A spelling that is not listed gives zeros.
    Text {
        /// The column's.
        name: String,
        /// The inputs that it has.
        width: usize,
        /// Each with those inputs.
        spellings: Vec<(String, Vec<f32>)>,
    },
}

impl Encoding {
    /// In the order of the model's inputs. Fails, with the reason, if one cannot be given so.
    pub fn raw_inputs(&self) -> Result<Vec<RawInput>, String> {
        let (shape, scalings) = match &self.inputs {
            Inputs::Table(schema) => {
                return schema
                    .features()
                    .map(|(name, x)| raw_column(name, x, schema.markers()))
                    .collect();
            }
            Inputs::Columns(scalings) => (vec![scalings.len()], scalings.clone()),
            Inputs::Pixels { shape, scaling } => (shape.clone(), vec![*scaling]),
        };
        Ok(vec![RawInput::Numbers {
            name: "x".to_owned(),
            shape,
            scalings,
            markers: vec![],
            marks_missing: false,
        }])
    }
}

fn raw_column(name: &str, feature: &Feature, markers: &[String]) -> Result<RawInput, String> {
    let words: Vec<_> = match *feature {
        Feature::Number { scaling, marks_missing, .. } => {
            let (name, markers) =
                (name.to_owned(), markers.iter().filter_map(|x| plain(x)).collect());
            return Ok(RawInput::Numbers {
                name,
                shape: vec![],
                scalings: vec![scaling],
                markers,
                marks_missing,
            });
        }
        Feature::Moment { .. } => {
            let name = quoted(name);
            return Err(format!(
                "{name} holds dates or times, which ONNX cannot read; train with --drop {name}, or with its parts as numbers"
            ));
        }
        Feature::Boolean => TRUTHS.iter().flat_map(|x| [x.0, x.1]).chain(["0", "1"]).collect(),
        Feature::Category { ref levels } => levels.iter().map(String::as_str).collect(),
    };
    let words = words.into_iter().chain(MARKERS).chain([""]).flat_map(usual_spellings);
    let spellings: BTreeSet<_> = words.chain(markers.iter().cloned()).collect();

    // The encoder itself says what each means.
    let places = Places::rows(0, spellings.len());
    let mut column =
        Column::of_text(name.to_owned(), places, spellings.iter().map(String::as_str).collect());
    column.blank_out(markers);
    let (width, mut inputs) = (feature.width(), vec![0.0; spellings.len() * feature.width()]);
    feature.encoder(&column, &Evidence::default())(&column, inputs.chunks_mut(width))?;
    let spellings = spellings.into_iter().zip(inputs.chunks(width).map(Vec::from)).collect();
    Ok(RawInput::Text { name: name.to_owned(), width, spellings })
}

fn usual_spellings(word: &str) -> Vec<String> {
    let capitalised = |word: &str| {
        let (first, rest) = word.split_at(word.ceil_char_boundary(1));
        first.to_uppercase() + &rest.to_lowercase()
    };
    let mut spellings = vec![word.to_owned(), word.to_lowercase(), word.to_uppercase()];
    spellings.push(capitalised(word));
    let parts = word.split_inclusive(|c: char| !c.is_alphabetic());
    spellings.push(parts.map(capitalised).collect());
    if let Some(whole) = plain(word).filter(|number| number.fract() == 0.0) {
        spellings.extend([format!("{whole}"), format!("{whole:.1}")]);
    }
    spellings
}
