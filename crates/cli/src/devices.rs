//! `rushlight devices`.

use anyhow::Result;
use indicatif::BinaryBytes;
use rushlight_engine::{DeviceInfo, devices};
use serde_json::json;

use crate::terminal;

pub fn run(json: bool) -> Result<()> {
    for info in devices() {
        let DeviceInfo { device, available, description, cores, lanes, memory, .. } = &info;
        match (json, available) {
            (true, _) => terminal::json(&json!({
                "device": device,
                "available": available,
                "description": description,
                "cores": cores,
                "lanes": lanes,
                "memory_bytes": memory,
                "precisions": precisions(&info),
            })),
            (false, true) => terminal::result(&format!("{device:<8} {}", describe(&info))),
            (false, false) => terminal::result(&format!("{device:<8} unavailable: {description}")),
        }?;
    }
    Ok(())
}

/// An available device, in a line.
pub fn describe(info: &DeviceInfo) -> String {
    let (core, group) =
        if info.device == "cpu" { ("core", "vectors") } else { ("multiprocessor", "warps") };
    let parts = [
        Some(info.description.clone()),
        info.cores.map(|count| format!("{count} {core}{}", if count == 1 { "" } else { "s" })),
        info.lanes.map(|lanes| format!("{group} of {lanes}")),
        info.memory.map(|bytes| BinaryBytes(bytes as u64).to_string()),
        Some(format!("products in {}", precisions(info).join(", "))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn precisions(info: &DeviceInfo) -> Vec<String> {
    info.precisions.iter().map(ToString::to_string).collect()
}
