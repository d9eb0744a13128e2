//! `rushlight devices`.

use anyhow::Result;
use rushlight_engine::{DeviceInfo, devices};
use serde_json::json;

use crate::terminal;

pub fn run(json: bool) -> Result<()> {
    for DeviceInfo { device, available, description } in devices() {
        match (json, available) {
            (true, _) => terminal::json(
                &json!({ "device": device, "available": available, "description": description }),
            ),
            (false, true) => terminal::result(&format!("{device:<8} {description}")),
            (false, false) => terminal::result(&format!("{device:<8} unavailable: {description}")),
        }?;
    }
    Ok(())
}
