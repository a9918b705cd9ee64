//! Chunked files, and weights that stream from the disk.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hcq::{DType, Device, Error, Recording, RecordingBuilder, Replay, Target, TensorType, Watch};
use hcq_test_support::{Outcome, Trial, trials};

pub fn trials() -> Vec<Trial> {
    trials![
        weights_stream_with_progress,
        a_load_can_be_cancelled_or_time_out,
        damaged_weights_never_run,
        chunks_open_by_either_name,
        bad_chunks_are_named,
        saving_replaces_either_layout,
    ]
}

/// A recording that copies constants of these sizes into its output, and that output.
fn weighty(sizes: &[usize]) -> (Recording, Vec<u8>) {
    let (mut builder, mut all) = (RecordingBuilder::new(Target::A630), vec![0; sizes.iter().sum()]);
    fastrand::Rng::with_seed(1).fill(&mut all);
    let (output, mut offset) = (builder.output("all", TensorType::new(DType::U8, [all.len()])), 0);
    for &size in sizes {
        let constant = builder.constant(all[offset..][..size].to_vec());
        builder.copy(output.view(offset as u64, size as u64), constant);
        offset += size;
    }
    (builder.finish().unwrap(), all)
}

fn replay(path: &Path, watch: &Watch) -> hcq::Result<Vec<u8>> {
    let mut replay = Replay::load(&[&Device::open("mock:a630")?], &Recording::load(path)?, watch)?;
    replay.run().and_then(|()| replay.output("all"))
}

fn names(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

fn weights_stream_with_progress() -> Outcome {
    let (file, (recording, all)) =
        (tempfile::NamedTempFile::new().unwrap(), weighty(&[3, 0, (4 << 20) + 4, 1000, 257]));
    recording.save(&file).unwrap();
    let steps = Arc::new(Mutex::new(Vec::new()));
    let seen = steps.clone();
    let watch = Watch::default().reporting(move |done, total| seen.lock().unwrap().push((done, total)));
    assert!(replay(file.path(), &watch).unwrap() == all);
    let total = all.len() as u64;
    assert_eq!(*steps.lock().unwrap(), [(0, total), (4 << 20, total), (total, total)]);
    Ok(())
}

fn a_load_can_be_cancelled_or_time_out() -> Outcome {
    let (device, (recording, _)) = (Device::open("mock:a630").unwrap(), weighty(&[5 << 20]));
    let handle = Watch::default();
    let watch = handle.clone().reporting(move |done, _| {
        if done > 0 {
            handle.cancel()
        }
    });
    assert!(matches!(Replay::load(&[&device], &recording, &watch), Err(Error::Cancelled)));
    let watch = Watch::default().within(Duration::ZERO);
    assert!(matches!(Replay::load(&[&device], &recording, &watch), Err(Error::Timeout { .. })));
    Replay::new(&device, &recording).unwrap();
    Ok(())
}

fn damaged_weights_never_run() -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    weighty(&[5 << 20]).0.save(&file).unwrap();
    let mut bytes = fs::read(&file).unwrap();
    bytes[10_000] ^= 4;
    fs::write(&file, bytes).unwrap();
    let message = replay(file.path(), &Watch::default()).unwrap_err().to_string();
    assert!(message.contains("blob 0 is damaged"), "{message}");
    let copy = Recording::load(&file).unwrap().write_to(Vec::new());
    assert!(copy.unwrap_err().to_string().contains("blob 0 is damaged"));
    Ok(())
}

/// Cuts a recording into three chunks with bytes and an empty one, beside a stale plain file.
fn chunked() -> (tempfile::TempDir, Vec<u8>) {
    let (folder, (recording, all), mut bytes) =
        (tempfile::tempdir().unwrap(), weighty(&[10_000]), Vec::new());
    recording.write_to(&mut bytes).unwrap();
    for (index, chunk) in bytes.chunks(4096).chain([&[][..]]).enumerate() {
        fs::write(folder.path().join(format!("m.hcq.chunk0{}of04", index + 1)), chunk).unwrap();
    }
    fs::write(folder.path().join("m.hcq.chunkmanifest"), "\u{feff}4\r\n").unwrap();
    fs::write(folder.path().join("m.hcq"), "stale").unwrap();
    (folder, all)
}

fn chunks_open_by_either_name() -> Outcome {
    let (folder, all) = chunked();
    for name in ["m.hcq", "m.hcq.chunkmanifest"] {
        assert!(replay(&folder.path().join(name), &Watch::default()).unwrap() == all);
    }
    Ok(())
}

fn bad_chunks_are_named() -> Outcome {
    fn swap(folder: &Path, [a, b]: [u8; 2]) {
        let [a, b, spare] = [a, b, 9].map(|number| folder.join(format!("m.hcq.chunk0{number}of04")));
        [(&a, &spare), (&b, &a), (&spare, &b)]
            .into_iter()
            .for_each(|(from, to)| fs::rename(from, to).unwrap());
    }
    type Damage = fn(&Path);
    let faults: [(Damage, &str); 5] = [
        (|folder| fs::remove_file(folder.join("m.hcq.chunk04of04")).unwrap(), "chunk04of04 is missing"),
        (|folder| swap(folder, [1, 2]), "chunk01of04 damaged or swapped"),
        (|folder| swap(folder, [2, 3]), "or they are swapped"),
        (|folder| fs::write(folder.join("m.hcq.chunk02of04"), [0; 4096]).unwrap(), "chunk02of04"),
        (|folder| fs::write(folder.join("m.hcq.chunkmanifest"), "4000000000").unwrap(), "not a count"),
    ];
    for (fault, words) in faults {
        let (folder, _) = chunked();
        fault(folder.path());
        let message = replay(&folder.path().join("m.hcq"), &Watch::default()).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    Ok(())
}

fn saving_replaces_either_layout() -> Outcome {
    let (folder, _) = chunked();
    let path = folder.path().join("m.hcq");
    for size in [hcq::CHUNK_SIZE as usize, hcq::CHUNK_SIZE as usize + 1] {
        let mut builder = RecordingBuilder::new(Target::A630);
        builder.constant(vec![1; size]);
        builder.finish().unwrap().save_chunked(&path).unwrap();
        assert_eq!(names(folder.path()), ["m.hcq.chunk01of02", "m.hcq.chunk02of02", "m.hcq.chunkmanifest"]);
        assert_eq!(fs::metadata(folder.path().join("m.hcq.chunk01of02")).unwrap().len(), 47_185_920);
        assert_eq!(fs::read(folder.path().join("m.hcq.chunkmanifest")).unwrap(), b"2");
        assert_eq!(Recording::load(&path).unwrap().constant_size(), size as u64);
    }
    let in_chunks = Recording::load(&path).unwrap();
    in_chunks.save(&path).unwrap();
    assert_eq!(names(folder.path()), ["m.hcq"]);
    assert!(Recording::load(&path).unwrap() == in_chunks);
    Ok(())
}
