//! Small real data sets, as CSV text. `README.md` gives their makers and terms.

/// A table that ships with rushlight.
#[derive(Clone, Copy, Debug)]
pub struct Dataset {
    /// The name that selects it.
    pub name: &'static str,
    /// The column to predict.
    pub target: &'static str,
    /// The table, with a header.
    pub csv: &'static str,
}

/// Every built-in data set.
pub const ALL: [Dataset; 3] = [
    Dataset { name: "digits", target: "digit", csv: include_str!("../digits.csv") },
    Dataset { name: "penguins", target: "species", csv: include_str!("../penguins.csv") },
    Dataset { name: "diabetes", target: "progression", csv: include_str!("../diabetes.csv") },
];
