//! Our encoders against the packets that tinygrad's emit.

use hcq_amdgpu::code::Descriptor;
use hcq_amdgpu::pm4::{self, Dispatch};
use hcq_amdgpu::{Chip, halves, sdma};
use hcq_test_support::{Outcome, rows};
use serde::Deserialize;
use serde_json::Value;

/// The handshake registers of the HDP flush, at the bases of tinygrad's tables.
const HDP: [u32; 2] = [0xE26, 0xE27];

#[derive(Deserialize)]
struct Row {
    queue: String,
    op: String,
    inputs: Value,
    dwords: Vec<u32>,
}

impl Row {
    fn number(&self, name: &str) -> u64 {
        self.inputs[name].as_u64().unwrap_or_else(|| panic!("{} has no {name}", self.op))
    }

    fn triple(&self, name: &str) -> [u32; 3] {
        serde_json::from_value(self.inputs[name].clone()).unwrap()
    }

    fn encode(&self, chip: Chip) -> Vec<u32> {
        let (mut encoded, number) = (Vec::new(), |name| self.number(name));
        let (words, wide) = (&mut encoded, self.inputs["b64"] == true);
        match (self.queue.as_str(), self.op.as_str()) {
            ("pm4", "memory_barrier") => pm4::memory_barrier(words, HDP),
            ("pm4", "wait") => pm4::wait(words, number("signal_addr"), number("value") as u32),
            ("pm4", "signal") => pm4::signal(words, number("signal_addr"), number("value") as u32),
            ("pm4", "timestamp") => pm4::timestamp(words, number("timestamp_addr")),
            ("pm4", "write") if wide => pm4::write_u64(words, number("addr"), number("value")),
            ("pm4", "write") => pm4::write_u32(words, number("addr"), number("value") as u32),
            ("pm4", "exec") => self.exec(words, chip),
            // The row's `dwords` is the size of a page. What the packet calls is 15 words of it.
            ("pm4", "indirect_buffer") => pm4::indirect_buffer(words, number("addr"), 15),
            ("sdma", "wait") => sdma::wait(words, number("signal_addr"), number("value") as u32),
            ("sdma", "signal") => sdma::signal(words, number("signal_addr"), number("value") as u32),
            ("sdma", "timestamp") => sdma::timestamp(words, number("timestamp_addr")),
            ("sdma", "write") => {
                sdma::write(
                    words,
                    number("addr"),
                    &number("value").to_le_bytes()[..if wide { 8 } else { 4 }],
                );
            }
            ("sdma", "copy") => sdma::copy(words, number("dst"), number("src"), number("size")),
            other => panic!("no encoder for {other:?}"),
        }
        encoded
    }

    /// tinygrad's exec is ours between the two halves of a barrier.
    fn exec(&self, words: &mut Vec<u32>, chip: Chip) {
        let offset = self.number("descriptor_offset");
        let mut image = vec![0; offset as usize];
        image.extend(hex::decode(self.inputs["descriptor_hex"].as_str().unwrap()).unwrap());
        for [place, symbol, _, addend] in Vec::<[i64; 4]>::deserialize(&self.inputs["relocs"]).unwrap() {
            image[place as usize..][..8].copy_from_slice(&(symbol + addend - place).to_le_bytes());
        }
        let kernel = Descriptor::read("kernel", &image, offset).unwrap();

        let (scratch, mut user_data) = (self.number("scratch_addr"), Vec::new());
        if self.inputs["enable_private_segment_sgpr"] == true {
            // No compiler asks for a scratch descriptor on these GPUs, so the driver builds none.
            user_data.extend(halves(scratch | 1 << 63));
            user_data.extend([u32::MAX, 0x20C1_4000]);
        }
        user_data.extend(halves(self.number("kernarg_addr")));
        let dispatch = Dispatch {
            entry: self.number("image_va") + kernel.entry,
            resources: kernel.resources(chip.generation()),
            scratch,
            scratch_layout: self.number("tmpring_size") as u32,
            user_data: &user_data,
            workgroup: self.triple("local_size"),
            groups: self.triple("global_size"),
        };
        pm4::invalidate_shader_caches(words);
        pm4::dispatch(words, &dispatch);
        pm4::finish_dispatches(words);
    }
}

pub fn equal_tinygrads_word_for_word() -> Outcome {
    let mut mismatches = Vec::new();
    for chip in Chip::ALL {
        let rows: Vec<Row> = rows(&format!("amd/packets_{chip}.jsonl"))?;
        assert!(rows.len() > 30);
        for row in rows {
            let (ours, Row { queue, op, inputs, dwords }) = (row.encode(chip), row);
            if ours != dwords {
                mismatches
                    .push(format!("{chip} {queue} {op} {inputs}:\n  ours   {ours:x?}\n  theirs {dwords:x?}"));
            }
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
    Ok(())
}
