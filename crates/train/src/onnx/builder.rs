//! Builds an ONNX graph, from single operators and from recorded tensors.

use std::collections::HashMap;

use rushlight_autograd::Tensor;
use rushlight_autograd::graph::{Node, Op, Primitive, Reduction, topological_order};

use super::proto::{Attribute, Element, GraphProto, NodeProto, TensorProto};
use crate::{Error, Result};

pub const ML_DOMAIN: &str = "ai.onnx.ml";

/// Names a value in the graph.
pub type Name = String;

#[derive(Default)]
pub struct Builder {
    pub graph: GraphProto,
}

impl Builder {
    /// Columns' names are trimmed, so none starts with a space.
    fn fresh_name(&self) -> Name {
        format!(" {}", self.graph.node.len() + self.graph.initializer.len())
    }

    pub fn op(&mut self, op: &str, inputs: &[&Name]) -> Name {
        self.op_with(op, inputs, vec![])
    }

    pub fn op_with(&mut self, op: &str, inputs: &[&Name], attribute: Vec<Attribute>) -> Name {
        let (name, domain) = (self.fresh_name(), if op == "LabelEncoder" { ML_DOMAIN } else { "" });
        self.graph.node.push(NodeProto {
            input: inputs.iter().copied().cloned().collect(),
            output: vec![name.clone()],
            op_type: op.to_owned(),
            attribute,
            domain: domain.to_owned(),
        });
        name
    }

    /// Gives the value of the last operator this name.
    pub fn name_last(&mut self, name: &str) {
        self.graph.node.last_mut().expect("there is an operator").output = vec![name.to_owned()];
    }

    fn constant(&mut self, element: Element, shape: &[usize], data: TensorProto) -> Name {
        let (name, dims) = (self.fresh_name(), shape.iter().map(|&size| size as i64).collect());
        self.graph.initializer.push(TensorProto {
            name: name.clone(),
            dims,
            data_type: element as i32,
            ..data
        });
        name
    }

    pub fn floats(&mut self, shape: &[usize], float_data: Vec<f32>) -> Name {
        self.constant(Element::Float, shape, TensorProto { float_data, ..Default::default() })
    }

    pub fn doubles(&mut self, double_data: Vec<f64>) -> Name {
        self.constant(
            Element::Double,
            &[double_data.len()],
            TensorProto { double_data, ..Default::default() },
        )
    }

    pub fn ints(&mut self, int64_data: Vec<i64>) -> Name {
        self.constant(
            Element::Int64,
            &[int64_data.len()],
            TensorProto { int64_data, ..Default::default() },
        )
    }

    pub fn strings(&mut self, string_data: Vec<String>) -> Name {
        self.constant(
            Element::String,
            &[string_data.len()],
            TensorProto { string_data, ..Default::default() },
        )
    }

    pub fn cast(&mut self, x: &Name, to: Element) -> Name {
        self.op_with("Cast", &[x], vec![Attribute::int("to", to as i64)])
    }

    /// A size of -1 takes what is left.
    pub fn reshape(&mut self, x: &Name, shape: Vec<i64>) -> Name {
        let shape = self.ints(shape);
        self.op("Reshape", &[x, &shape])
    }

    pub fn concat(&mut self, parts: &[&Name], axis: usize) -> Name {
        self.op_with("Concat", parts, vec![Attribute::int("axis", axis as i64)])
    }

    /// The graph of `output`, whose one input is the value `x`, for any number of rows.
    pub fn recorded(&mut self, output: &Tensor, x: &Name) -> Result<Name> {
        let mut names = HashMap::new();
        for tensor in topological_order([output])? {
            let node = Node::of(&tensor);
            let inputs: Vec<_> =
                node.inputs.iter().map(|input| &names[&Node::of(input).id()]).collect();
            let name =
                if let Op::Input(_) = node.op { x.clone() } else { self.node(&tensor, &inputs)? };
            names.insert(node.id(), name);
        }
        Ok(names.remove(&Node::of(output).id()).expect("the output is in its own graph"))
    }

    fn node(&mut self, tensor: &Tensor, x: &[&Name]) -> Result<Name> {
        let (node, shape) = (Node::of(tensor), tensor.shape());
        let axes = || (0..shape.len()).map(|axis| axis as i64);
        Ok(match node.op {
            Op::Literal(_) | Op::Stored(_) => {
                self.floats(shape, tensor.eval()?.flatten_all()?.to_vec1()?)
            }
            Op::Pointwise(primitive) => self.pointwise(primitive, x),
            Op::Matmul => self.op("MatMul", x),
            Op::Reduce(how) => {
                let reduced = axes()
                    .zip(shape.iter().zip(node.inputs[0].shape()))
                    .filter(|(_, (a, b))| a != b);
                let axes = self.ints(reduced.map(|(axis, _)| axis).collect());
                let op = if how == Reduction::Sum { "ReduceSum" } else { "ReduceMax" };
                self.op_with(op, &[x[0], &axes], vec![Attribute::int("noop_with_empty_axes", 1)])
            }
            Op::Reshape => {
                let size =
                    |axis: usize| if node.is_batch_axis(axis) { -1 } else { shape[axis] as i64 };
                self.reshape(x[0], (0..shape.len()).map(size).collect())
            }
            Op::Transpose(a, b) => {
                let mut order: Vec<_> = axes().collect();
                order.swap(a, b);
                self.op_with("Transpose", x, vec![Attribute::ints("perm", order)])
            }
            Op::Concat(axis) => self.concat(x, axis),
            Op::Detach | Op::Custom(_) => x[0].clone(),
            ref other => return Err(Error::Unexportable(format!("it has the op {other:?}"))),
        })
    }

    fn pointwise(&mut self, primitive: Primitive, x: &[&Name]) -> Name {
        match primitive {
            Primitive::Greater | Primitive::Equal => {
                let truth = self.op(&format!("{primitive:?}"), x);
                self.cast(&truth, Element::Float)
            }
            Primitive::Select => {
                let truth = self.cast(x[0], Element::Bool);
                self.op("Where", &[&truth, x[1], x[2]])
            }
            // ONNX has all the others, by the same names.
            _ => self.op(&format!("{primitive:?}"), x),
        }
    }
}
