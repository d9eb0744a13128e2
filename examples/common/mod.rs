//! What the examples share: the `--device` flag, and the digits.

#![allow(dead_code, reason = "each example uses a part")]

use rushlight::candle::{Device, IndexOp};
use rushlight::{Backend, Data};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The backend that `--device` names.
pub fn backend() -> Result<Backend> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let device = match &arguments[..] {
        [] => "auto",
        [flag, device] if flag == "--device" => device,
        _ => return Err("the only option is --device auto|cpu|cuda[:N]|metal[:N]".into()),
    };
    Ok(Backend::new(device.parse()?)?)
}

/// Images of 64 pixels from 0 to 1 with their labels: 1,500 to train on, and 297 to test on.
pub fn digits() -> Result<[(Data, Data); 2]> {
    let cells =
        include_str!("../../datasets/digits.csv").lines().skip(1).flat_map(|x| x.split(','));
    let values = cells.map(str::parse).collect::<std::result::Result<Vec<f32>, _>>()?;
    let table = Data::from_vec(values, ((), 65), &Device::Cpu)?;
    let (x, y) = ((table.i((.., ..64))? / 16.0)?, table.i((.., 64))?);
    Ok([(x.i(..1500)?, y.i(..1500)?), (x.i(1500..)?, y.i(1500..)?)])
}
