//! A model as one ONNX file: its encoding, the graph that `predict` runs, and the target's units.

mod builder;
mod proto;

use prost::Message;
use rushlight_autograd::Tensor;
use rushlight_data::{RawInput, Scaling, Target};
use rushlight_nn::{Module, Pass};
use serde::{Serialize, Serializer};

use crate::{Error, Model, Network, Result};
use builder::{Builder, ML_DOMAIN, Name};
use proto::{Attribute, Element, ModelProto, OperatorSetId, StringEntry, ValueInfo};

/// Those of ONNX 1.13.
const IR_VERSION: i64 = 8;
const OPERATOR_SETS: [(&str, i64); 2] = [("", 18), (ML_DOMAIN, 3)];
/// Protocol Buffers' limit.
const MOST_BYTES: usize = i32::MAX as usize;

/// An ONNX file.
pub struct Onnx {
    /// All of it.
    pub bytes: Vec<u8>,
    /// What it takes.
    pub inputs: Vec<Port>,
    /// What it gives.
    pub outputs: Vec<Port>,
}

/// A tensor with any number of rows.
#[derive(Serialize)]
pub struct Port {
    name: String,
    #[serde(rename = "type", serialize_with = "serialize_name")]
    element: Element,
    row_shape: Vec<usize>,
}

fn type_name(element: Element) -> String {
    format!("{element:?}").to_lowercase()
}

fn serialize_name<S: Serializer>(element: &Element, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&type_name(*element))
}

impl std::fmt::Display for Port {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let sizes: String = self.row_shape.iter().map(|size| format!(", {size}")).collect();
        write!(f, "{}: {} [rows{sizes}]", self.name, type_name(self.element))
    }
}

impl Model {
    /// The whole model, from raw columns to answers.
    pub fn to_onnx(&self) -> Result<Onnx> {
        let mut builder = Builder::default();
        let raw = self.encoding.raw_inputs().map_err(Error::Unexportable)?;
        let (inputs, features): (Vec<_>, Vec<_>) =
            raw.into_iter().map(|x| encode(&mut builder, x)).unzip();
        let x = builder.concat(&features.iter().collect::<Vec<_>>(), 1);
        let outputs = builder.recorded(&self.forward(), &x)?;
        let outputs = decode(&mut builder, &outputs, &self.encoding.target, &inputs);

        let infos = |ports: &[Port]| {
            ports.iter().map(|x| ValueInfo::of_rows(&x.name, x.element, &x.row_shape)).collect()
        };
        let (input, output, name) = (infos(&inputs), infos(&outputs), "rushlight".to_owned());
        let labels = match &self.encoding.target {
            Target::Classes { labels, .. } => Some(serde_json::json!(labels).to_string()),
            Target::Number { .. } => None,
        };
        let model = ModelProto {
            ir_version: IR_VERSION,
            producer_name: name.clone(),
            graph: Some(proto::GraphProto { name, input, output, ..builder.graph }),
            opset_import: OPERATOR_SETS
                .map(|(domain, version)| OperatorSetId { domain: domain.to_owned(), version })
                .into(),
            metadata_props: labels
                .map(|value| StringEntry { key: "labels".to_owned(), value })
                .into_iter()
                .collect(),
        };
        if model.encoded_len() > MOST_BYTES {
            return Err(Error::Unexportable("an ONNX file holds up to 2 GB".to_owned()));
        }
        Ok(Onnx { bytes: model.encode_to_vec(), inputs, outputs })
    }

    /// The members and their vote, on scaled inputs.
    fn forward(&self) -> Tensor {
        let (x, (members, vote)) = (Tensor::input("x", &[2, self.encoding.width()]), self.panel());
        let output =
            |member: &Network| member.after(Scaling::NONE).forward(&x, &mut Pass::evaluation());
        vote.expect("a model votes").of(members.iter().map(output).collect())
    }
}

/// The input of the graph, and the matrix of features that it becomes.
fn encode(b: &mut Builder, raw: RawInput) -> (Port, Name) {
    match raw {
        RawInput::Numbers { name, shape, scalings, markers, marks_missing } => {
            // Images are floats, unless they are so far from 0 that rounding would show.
            let is_near_0 = |x: &Scaling| x.centre.abs() <= 10.0 * x.scale;
            let is_pixels = shape.len() > 1 && scalings.iter().all(is_near_0);
            let x = if is_pixels { b.cast(&name, Element::Double) } else { name.clone() };
            let x = b.reshape(&x, vec![-1, shape.iter().product::<usize>() as i64]);
            let is_nan = b.op("IsNaN", &[&x]);
            let is_missing = markers.into_iter().fold(is_nan, |is_missing, marker| {
                let marker = b.doubles(vec![marker]);
                let is_marker = b.op("Equal", &[&x, &marker]);
                b.op("Or", &[&is_missing, &is_marker])
            });
            let centres = b.doubles(scalings.iter().map(|x| x.centre).collect());
            let scales = b.doubles(scalings.iter().map(|x| x.scale).collect());
            let centred = b.op("Sub", &[&x, &centres]);
            let scaled = b.op("Div", &[&centred, &scales]);
            let (scaled, zero) = (b.cast(&scaled, Element::Float), b.floats(&[], vec![0.0]));
            let mut features = b.op("Where", &[&is_missing, &zero, &scaled]);
            if marks_missing {
                let mark = b.cast(&is_missing, Element::Float);
                features = b.concat(&[&features, &mark], 1);
            }
            let element = if is_pixels { Element::Float } else { Element::Double };
            (Port { name, element, row_shape: shape }, features)
        }
        RawInput::Text { name, width, spellings } => {
            let (count, (keys, rows)): (_, (Vec<_>, Vec<_>)) =
                (spellings.len(), spellings.into_iter().unzip());
            let table = b.floats(&[count + 1, width], [rows.concat(), vec![0.0; width]].concat());
            let rows = vec![
                Attribute::strings("keys_strings", keys),
                Attribute::ints("values_int64s", (0..count as i64).collect()),
                Attribute::int("default_int64", count as i64),
            ];
            let rows = b.op_with("LabelEncoder", &[&name], rows);
            (
                Port { name, element: Element::String, row_shape: vec![] },
                b.op("Gather", &[&table, &rows]),
            )
        }
    }
}

/// The outputs of the graph. One whose name an input has gets underscores after it.
fn decode(b: &mut Builder, outputs: &Name, target: &Target, inputs: &[Port]) -> Vec<Port> {
    let output = |b: &mut Builder, name: &str, element, row_shape| {
        let mut name = name.to_owned();
        while inputs.iter().any(|input| input.name == name) {
            name.push('_');
        }
        b.name_last(&name);
        Port { name, element, row_shape }
    };
    match *target {
        Target::Classes { ref labels, .. } => {
            let likeliest = b.op_with(
                "ArgMax",
                &[outputs],
                vec![Attribute::int("axis", 1), Attribute::int("keepdims", 0)],
            );
            let names = b.strings(labels.clone());
            b.op("Gather", &[&names, &likeliest]);
            let prediction = output(b, "prediction", Element::String, vec![]);
            b.op("Softmax", &[outputs]);
            vec![prediction, output(b, "probabilities", Element::Float, vec![labels.len()])]
        }
        Target::Number { scaling: Scaling { centre, scale }, is_non_negative, .. } => {
            let (centre, scale) = (b.doubles(vec![centre]), b.doubles(vec![scale]));
            let least = b.doubles(vec![if is_non_negative { 0.0 } else { f64::NEG_INFINITY }]);
            let numbers = b.reshape(outputs, vec![-1]);
            let numbers = b.cast(&numbers, Element::Double);
            let numbers = b.op("Mul", &[&numbers, &scale]);
            let numbers = b.op("Add", &[&numbers, &centre]);
            b.op("Max", &[&numbers, &least]);
            vec![output(b, "prediction", Element::Double, vec![])]
        }
    }
}
