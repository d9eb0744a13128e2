//! Tensors in messages.

use candle_core::{DType, Device, Tensor as Data};
use safetensors::View;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_bytes::Bytes;

/// A tensor of f32, which arrives on the host.
#[derive(Clone)]
pub struct Parcel(pub Data);

impl Serialize for Parcel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.0.dims(), Bytes::new(&self.0.data())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Parcel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (shape, bytes): (Vec<usize>, &Bytes) = Deserialize::deserialize(deserializer)?;
        let tensor = Data::from_raw_buffer(bytes, DType::F32, &shape, &Device::Cpu);
        tensor.map(Self).map_err(de::Error::custom)
    }
}
