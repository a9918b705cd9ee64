//! Our declarations against Linux's header, Mesa's register database and a capture from a real A630.

use hcq_kgsl::a6xx::{self, Field};
use hcq_kgsl::{abi, type4_header, type7_header};
use hcq_test_support::{Outcome, Trial, data, rows, trials};
use serde_json::{Value, json};

pub fn trials() -> Vec<Trial> {
    trials![
        layouts_are_the_headers,
        constants_are_the_headers,
        registers_are_mesas,
        packets_are_mesas,
        descriptors_and_values_are_mesas,
        headers_are_the_real_captures,
    ]
}

fn table(name: &str) -> Outcome<Value> {
    Ok(serde_json::from_slice(&std::fs::read(data(name)?).unwrap()).unwrap())
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn layouts_are_the_headers() -> Outcome {
    let header = table("kgsl/kgsl_abi.json")?;
    for abi::Layout { name, size, align, fields } in abi::LAYOUTS {
        let theirs = &header["structs"][name];
        assert_eq!(json!([size, align]), json!([theirs["size"], theirs["align"]]), "{name}");
        let ours = fields.iter().filter(|(name, ..)| !name.starts_with('_'));
        let ours = ours.map(|(name, offset, size)| json!([name.trim_end_matches('_'), offset, size]));
        let theirs =
            list(&theirs["fields"]).map(|field| json!([field["name"], field["offset"], field["size"]]));
        assert_eq!(Value::from_iter(ours), Value::from_iter(theirs), "{name}");
    }
    Ok(())
}

fn constants_are_the_headers() -> Outcome {
    let header = table("kgsl/kgsl_abi.json")?;
    for (name, value) in abi::constants() {
        let theirs = header["constants"].get(&name).unwrap_or(&header["ioctls"][&name]["request"]);
        assert_eq!(theirs, value, "{name}");
    }
    Ok(())
}

fn assert_fields(owner: &str, ours: &[Field], word: &Value) {
    for Field { name, low, high, shr } in ours {
        let theirs = list(&word["fields"]).find(|field| field["name"] == name.trim_start_matches('_'));
        let theirs = theirs.unwrap_or_else(|| panic!("{owner} has no {name}"));
        let their_shift = theirs["shr"].as_u64().unwrap_or(0);
        assert_eq!(
            json!([low, high, shr]),
            json!([theirs["low"], theirs["high"], their_shift]),
            "{owner}.{name}"
        );
    }
}

fn registers_are_mesas() -> Outcome {
    let mesa = table("kgsl/a6xx_compute.json")?;
    for &(name, address, fields) in a6xx::REGISTERS {
        let theirs = list(&mesa["registers"]).find(|register| register["name"] == name).expect(name);
        assert_eq!(theirs["offset"], address, "{name}");
        assert_fields(name, fields, theirs);
    }
    Ok(())
}

fn packets_are_mesas() -> Outcome {
    let mesa = table("kgsl/a6xx_compute.json")?;
    for &(name, opcode, fields) in a6xx::PACKETS {
        assert_eq!(mesa["packets"][name]["opcode"], opcode, "{name}");
        assert_fields(name, fields, &mesa["packets"][name]["payload"][0]);
    }
    Ok(())
}

fn descriptors_and_values_are_mesas() -> Outcome {
    let mesa = table("kgsl/a6xx_compute.json")?;
    for &(name, index, fields) in a6xx::DESCRIPTOR_WORDS {
        let descriptor = name.strip_suffix(&format!("_{index}")).expect(name);
        assert_fields(name, fields, &mesa["descriptors"][format!("A6XX_{descriptor}")][index as usize]);
    }
    for &(name, value, _) in a6xx::VALUES {
        let theirs = mesa["enums"].as_object().unwrap().values().find_map(|values| values.get(name));
        assert_eq!(theirs.expect(name), value, "{name}");
    }
    Ok(())
}

fn headers_are_the_real_captures() -> Outcome {
    let packets: Vec<Value> = rows("kgsl/a630_capture_packets.jsonl")?;
    assert_eq!(packets.len(), 148);
    for packet in packets {
        let [code, count] = ["code", "count"].map(|key| packet[key].as_u64().unwrap() as u32);
        let encode = if packet["type"] == 4 { type4_header } else { type7_header };
        assert_eq!(packet["header"], encode(code, count), "{packet}");
    }
    Ok(())
}
