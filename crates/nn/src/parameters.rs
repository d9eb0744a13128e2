//! The named variables of a model.

use std::f32::consts::TAU;
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::Device;
use rushlight_autograd::random::Key;
use rushlight_autograd::{Error, Result, Variable};

/// A model's variables, or those under one name. Layers add theirs as they are built.
///
/// ```
/// # use rushlight_nn::{Linear, Parameters};
/// let parameters = Parameters::new(0);
/// let body = Linear::new(&parameters.at("body"), 4, 8)?;
/// let head = Linear::new(&parameters.at("head"), 8, 2)?;
/// parameters.at("body").freeze();
/// assert_eq!(parameters.trainable()[0].name(), "head.weight");
/// # Ok::<(), rushlight_autograd::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Parameters {
    entries: Arc<Mutex<Vec<Entry>>>,
    /// Empty, or names that each end with a dot.
    prefix: String,
    seed: u64,
}

#[derive(Debug)]
struct Entry {
    variable: Variable,
    role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Role {
    Trained,
    Frozen,
    /// Saved with the model, but never trained.
    Buffer,
}

/// The values that a variable starts with.
#[derive(Clone, Copy, Debug)]
pub enum Init {
    /// This everywhere.
    Constant(f64),
    /// Uniform within plus or minus this.
    Uniform(f64),
    /// Normal, with mean 0 and this deviation.
    Normal(f64),
}

impl Parameters {
    /// None yet. The seed and a variable's name fix its start, on any device.
    pub fn new(seed: u64) -> Self {
        Self { entries: Arc::default(), prefix: String::new(), seed }
    }

    /// Those under `name`, which may be a number or have dots.
    pub fn at(&self, name: impl Display) -> Self {
        Self { prefix: format!("{}{name}.", self.prefix), ..self.clone() }
    }

    /// A new variable that training changes.
    #[track_caller]
    pub fn parameter(&self, name: &str, shape: &[usize], init: Init) -> Result<Variable> {
        self.add(name, shape, init, Role::Trained)
    }

    /// A new variable that is saved and loaded, but not trained.
    #[track_caller]
    pub fn buffer(&self, name: &str, shape: &[usize], init: Init) -> Result<Variable> {
        self.add(name, shape, init, Role::Buffer)
    }

    /// Every variable here, in the order that they were made.
    pub fn all(&self) -> Vec<Variable> {
        self.select(|_| true)
    }

    /// Those that are neither frozen nor buffers.
    pub fn trainable(&self) -> Vec<Variable> {
        self.select(|role| role == Role::Trained)
    }

    /// Keeps these out of the steps that are built from now on.
    pub fn freeze(&self) {
        self.change(Role::Trained, Role::Frozen);
    }

    /// Undoes [`freeze`](Self::freeze).
    pub fn unfreeze(&self) {
        self.change(Role::Frozen, Role::Trained);
    }

    /// Whether `variable` is under this name.
    pub fn contains(&self, variable: &Variable) -> bool {
        self.name_of(variable).is_some()
    }

    /// The name of `variable` from here, if it is under this name.
    pub fn name_of<'a>(&self, variable: &'a Variable) -> Option<&'a str> {
        match variable.name().strip_prefix(&self.prefix) {
            None if self.prefix.strip_suffix('.') == Some(variable.name()) => {
                variable.name().rsplit('.').next()
            }
            within => within,
        }
    }

    #[track_caller]
    fn add(&self, name: &str, shape: &[usize], init: Init, role: Role) -> Result<Variable> {
        let name = format!("{}{name}", self.prefix);
        if self.lock().iter().any(|entry| entry.variable.name() == name) {
            return Err(Error::invalid(
                "parameter",
                format!("`{name}` exists: give each layer its own name"),
            ));
        }
        let count = shape.iter().fold(1_usize, |count, &size| count.saturating_mul(size));
        let mut values = Vec::new();
        if values.try_reserve_exact(count).is_err() {
            return Err(Error::invalid(
                "parameter",
                format!("`{name}`, {shape:?}, does not fit in memory"),
            ));
        }
        // The name takes the place of the step, so that layers of one shape start apart.
        let label = name.bytes().fold(0_u64, |hash, byte| hash.wrapping_mul(257) ^ u64::from(byte));
        let (key, angles) =
            (Key::new(self.seed, label, u32::MAX), Key::new(self.seed, !label, u32::MAX));
        values.extend((0..count).map(|at| at as u32).map(|at| match init {
            Init::Constant(value) => value as f32,
            Init::Uniform(bound) => (2.0 * key.uniform(at) - 1.0) * bound as f32,
            Init::Normal(deviation) => {
                let radius = (-2.0 * (1.0 - key.uniform(at)).ln()).sqrt();
                radius * (TAU * angles.uniform(at)).cos() * deviation as f32
            }
        }));
        let variable =
            Variable::new(name, candle_core::Tensor::from_vec(values, shape, &Device::Cpu)?)?;
        self.lock().push(Entry { variable: variable.clone(), role });
        Ok(variable)
    }

    fn select(&self, wanted: impl Fn(Role) -> bool) -> Vec<Variable> {
        let is_wanted = |entry: &&Entry| wanted(entry.role) && self.contains(&entry.variable);
        self.lock().iter().filter(is_wanted).map(|entry| entry.variable.clone()).collect()
    }

    fn change(&self, from: Role, to: Role) {
        for entry in self.lock().iter_mut() {
            if entry.role == from && self.contains(&entry.variable) {
                entry.role = to;
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
