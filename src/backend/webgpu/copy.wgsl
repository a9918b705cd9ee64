// Copies bytes at any alignment. Each thread owns one word of the target, and keeps the bytes outside the copy.

struct Span { target_start: u32, source_start: u32, size: u32 }

@group(0) @binding(0) var<storage, read_write> target_words: array<u32>;
@group(0) @binding(1) var<storage, read> source_words: array<u32>;
@group(0) @binding(2) var<uniform> span: Span;

@compute @workgroup_size(256)
fn copy_bytes(@builtin(global_invocation_id) id: vec3<u32>) {
    let index = span.target_start / 4 + id.x;
    if index * 4 >= span.target_start + span.size {
        return;
    }
    var word = target_words[index];
    for (var lane = 0u; lane < 4; lane++) {
        // Wraps to a huge number before the start.
        let position = index * 4 + lane - span.target_start;
        if position < span.size {
            let origin = span.source_start + position;
            word = insertBits(word, source_words[origin / 4] >> (origin % 4 * 8), lane * 8, 8u);
        }
    }
    target_words[index] = word;
}
