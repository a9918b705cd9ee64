//! Files from thneed.

use std::fs;

use hcq_test_support::{Outcome, Trial, data, trial, trials};

use crate::shell::{Shell, attached};

const SAMPLES: [(&str, usize); 3] = [("tiny_buffers", 2), ("tiny_high_ids", 2), ("tiny_images", 5)];

pub fn trials() -> Vec<Trial> {
    let samples = SAMPLES.map(|(name, launches)| trial(name, move || sample(name, launches)));
    samples.into_iter().chain(trials![every_kind_of_argument_arrives]).collect()
}

fn sample(name: &str, launches: usize) -> Outcome {
    let shell = Shell::new();
    for extension in ["thneed", "expected.json"] {
        fs::copy(data(&format!("kgsl/{name}.{extension}"))?, shell.path(&format!("m.{extension}"))).unwrap();
    }
    let summary = shell.json("inspect m.thneed");
    assert_eq!((&summary["kernels"], &summary["inputs"][0]["name"]), (&launches.into(), &"img".into()));
    shell.fails("compile m.thneed --target a630 -o m.hcq", "not Qualcomm's");
    shell.fails("compile m.thneed --target opencl -o m.hcq", "has no source");
    shell.python(
        r#"
import json
case = json.load(open("m.expected.json"))
json.dump(case["generated_kernel_sources"], open("sources.json", "w"))
np.savez("in.npz", **case["inputs"])"#,
    )?;
    attached("opencl")?;
    shell.succeeds("run m.thneed --sources sources.json --device opencl -i in.npz -o direct.npz");
    shell.succeeds("compile m.thneed --sources sources.json --target opencl -o m.hcq");
    shell.succeeds("run m.hcq --device opencl -i in.npz -o saved.npz");
    let whole = fs::read(shell.path("m.thneed")).unwrap();
    for length in [40, whole.len() / 2, whole.len() - 1] {
        fs::write(shell.path("m.thneed"), &whole[..length]).unwrap();
        shell.fails("inspect m.thneed", "truncated");
    }
    shell.python(
        r#"
import json
for name in ["direct.npz", "saved.npz"]:
    np.testing.assert_allclose(np.load(name)["output"], json.load(open("m.expected.json"))["output_of_python_loader"], atol=2e-6)"#,
    )
}

/// The samples have no scalar, no local memory, no null pointer, no view, no 1-D image and no source.
fn every_kind_of_argument_arrives() -> Outcome {
    let shell = Shell::new();
    shell.python(
        r#"
import json, struct
text = lambda form, value: struct.pack(form, value).decode("latin1")
source = """kernel void k(global float *out, read_only image2d_t view, read_only image1d_t line, short a, float b, local float *tile, global float *none) {
    const sampler_t plain = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
    int i = get_local_id(0);
    tile[i] = read_imagef(view, plain, (int2)(0, i)).y + read_imagef(line, plain, i).x;
    barrier(CLK_LOCAL_MEM_FENCE);
    out[i] = tile[1 - i] * a + b + (none ? 1000 : 0);
}"""
ids = [text("<Q", number) for number in (200, 201, 202, 203)]
header = {
    "objects": [
        {"id": ids[0], "arg_type": "float*", "needs_load": False, "size": 8},
        {"id": ids[1], "arg_type": "float*", "needs_load": False, "size": 128},
        {"id": ids[2], "arg_type": "image2d_t", "needs_load": False, "size": 128, "buffer_id": ids[1], "width": 1, "height": 2, "row_pitch": 64, "float32": True},
        {"id": ids[3], "arg_type": "image1d_t", "needs_load": True, "size": 64, "width": 2, "height": 1, "row_pitch": 64},
    ],
    "programs": {"k": source},
    "kernels": [{"name": "k", "work_dim": 1, "global_work_size": [2], "local_work_size": [2], "num_args": 7,
        "args": [ids[0], ids[2], ids[3], text("<h", -2), text("<f", 0.5), "", text("<Q", 0)], "args_size": [8, 8, 8, 2, 4, 8, 8]}],
    "inputs": [{"name": "x", "buffer_id": ids[1], "size": 128}],
    "outputs": [{"buffer_id": ids[0], "size": 8}],
}
def save(name):
    encoded = json.dumps(header, ensure_ascii=False).encode("latin1")
    open(name, "wb").write(struct.pack("<I", len(encoded)) + encoded + np.arange(32, dtype=np.float16).tobytes())
save("m.thneed")
header["objects"][0]["size"] = 2**50
save("huge.thneed")
np.savez("in.npz", x=np.arange(32.0).reshape(2, 16))"#,
    )?;
    shell.fails("inspect huge.thneed", "the limit is");
    attached("opencl")?;
    assert!(shell.succeeds("run m.thneed --device opencl -i in.npz").contains("[-41.5, -1.5]"));
    Ok(())
}
