//! Whole kernels as Mesa compiles them: control flow, and each kind of memory.

use half::f16;
use hcq_kgsl::shader::Parameter;
use hcq_test_support::Outcome;
use zerocopy::IntoBytes;

use crate::mesa::{Argument, buffer, compile, launch};

pub fn ids_and_counts_reach_each_thread() -> Outcome {
    let shader = compile(
        "kernel ids 5 3 7
         pointer %out
         %l = local_id
         %g = group_id
         %n = group_count
         %a = imad24_ir3 %g.z %n.y %g.y
         %b = imad24_ir3 %a %n.x %g.x
         %c = imad24_ir3 %b 7 %l.z
         %d = imad24_ir3 %c 3 %l.y
         %i = imad24_ir3 %d 5 %l.x
         %v = iadd %i %n.z
         store %out %i %v",
    )?;
    let threads = 5 * 3 * 7 * 2 * 3 * 4;
    let found = launch::<u32>(&shader, [2, 3, 4], [5, 3, 7], &[buffer(&vec![0u32; threads])]).unwrap();
    assert_eq!(found, Vec::from_iter(4..4 + threads as u32));
    Ok(())
}

pub fn lanes_part_and_meet_again() -> Outcome {
    let shader = compile(
        "kernel collatz 200 1 1
         pointer %out
         %id = local_id
         %first = iadd %id.x 1
         variable %n %first
         variable %steps 0
         loop
           %done = ieq %n 1
           break_if %done
           %bit = iand %n 1
           %odd = ine %bit 0
           if %odd
             %thrice = imul %n 3
             %n = iadd %thrice 1
             store %out %id.x %n
           else
             loop
               %n = ushr %n 1
               %steps = iadd %steps 1
               %low = iand %n 1
               %stop = ine %low 0
               break_if %stop
             end
           end
         end
         store %out %id.x %steps",
    )?;
    let halvings = |first: u32| {
        let path = std::iter::successors(Some(first), |&n| {
            (n != 1).then(|| if n % 2 == 1 { 3 * n + 1 } else { n / 2 })
        });
        path.filter(|n| n % 2 == 0).count() as u32
    };
    let found = launch::<u32>(&shader, [1; 3], [200, 1, 1], &[buffer(&[0u32; 200])]).unwrap();
    assert_eq!(found, Vec::from_iter((1..=200).map(halvings)));
    Ok(())
}

pub fn barriers_order_shared_memory_between_waves() -> Outcome {
    let shader = compile(
        "kernel sum 256 1 1
         shared 1024
         pointer %out
         pointer %in
         %id = local_id
         %group = group_id
         %i = imad24_ir3 %group.x 256 %id.x
         %first = load 1x32 %in %i
         %own = imul %id.x 4
         variable %sum %first
         variable %distance 4
         loop
           store_shared %own %sum
           barrier
           %other = ixor %own %distance
           %theirs = load_shared 1x32 %other
           %sum = iadd %sum %theirs
           barrier
           %distance = imul %distance 2
           %done = ieq %distance 1024
           break_if %done
         end
         store %out %i %sum",
    )?;
    let input = Vec::from_iter((0..512u32).map(|n| n * n));
    let found =
        launch::<u32>(&shader, [2, 1, 1], [256, 1, 1], &[buffer(&[0u32; 512]), buffer(&input)]).unwrap();
    assert_eq!(found, Vec::from_iter(input.chunks(256).flat_map(|group| [group.iter().sum::<u32>(); 256])));
    Ok(())
}

pub fn spilled_registers_come_back() -> Outcome {
    // 256 running products of one loop do not fit in 192 register components.
    let each = |line: &dyn Fn(u32) -> String| (0..256).map(line).collect::<String>();
    let shader = compile(&format!(
        "kernel spill 70 1 1\npointer %out\nscalar %rounds\n%id = local_id\nvariable %round 0\n{}loop\n{}\
         %round = iadd %round 1\n%done = uge %round %rounds\nbreak_if %done\nend\n{}",
        each(&|n| format!("%first{n} = iadd %id.x {n}\nvariable %v{n} %first{n}\n")),
        each(&|n| format!("%v{n} = imul24 %v{n} 3\n")),
        each(&|n| format!("%i{n} = imad24_ir3 %id.x 256 {n}\nstore %out %i{n} %v{n}\n")),
    ))?;
    assert!(shader.private_bytes > 0);
    let found = launch::<u32>(&shader, [1; 3], [70, 1, 1], &[buffer(&[0u32; 70 * 256]), Argument::Scalar(4)]);
    assert_eq!(found.unwrap(), Vec::from_iter((0..70).flat_map(|id| (0..256).map(move |n| (id + n) * 81))));
    Ok(())
}

/// Mesa encodes a constant index, a small one and a computed one differently, for each width.
pub fn indices_count_components() -> Outcome {
    for (count, bits) in [(1, 8), (1, 16), (2, 16), (4, 16), (1, 32), (3, 32), (4, 32)] {
        let copy = |n, to: &str, from: &str| {
            format!("%v{n} = load {count}x{bits} %in {from}\nstore %out {to} %v{n}\n")
        };
        let shader = compile(&format!(
            "kernel copy 1 1 1\npointer %out\npointer %in\nscalar %i\n%j = iadd %i 4\n%k = ishl %i 2\n{}{}{}{}",
            copy(0, "4", "12"),
            copy(1, "600", "1100"),
            copy(2, "%i", "%j"),
            copy(3, "%k", "%i"),
        ))?;
        let input = Vec::from_iter((0..5000u32).map(|n| (n % 251) as u8));
        let (width, mut wanted) = (bits / 8, vec![0u8; 5000]);
        for (to, from) in [(4, 12), (600, 1100), (40, 44), (160, 40)] {
            wanted[to * width..][..count * width].copy_from_slice(&input[from * width..][..count * width]);
        }
        let arguments = [buffer(&[0u8; 5000]), buffer(&input), Argument::Scalar(40)];
        assert!(launch::<u8>(&shader, [1; 3], [1; 3], &arguments).unwrap() == wanted, "{count}x{bits}");
    }
    Ok(())
}

pub fn images_convert_and_have_a_zero_border() -> Outcome {
    let shader = compile(
        "kernel blend 66 4 1
         image %out
         texture %unused
         texture %narrow
         texture %wide
         %id = local_id
         %left = iadd %id.x -1
         %below = iadd %id.y 1
         %b = load_texel 4x32 %wide %id.x %below
         %a = load_texel 4x16 %narrow %left %id.y
         %old = load_texel 4x32 %out %id.x %id.y
         %widened = f2f32 %a
         %partial = fadd %widened %b
         %sum = fadd %partial %old
         store_texel %out %id.x %id.y %sum",
    )?;
    assert_eq!(shader.parameters[1], Parameter::Image { texture: None, uav: None });
    let wide = Vec::from_iter((0..1024).map(|n| n as f32 / 7.0));
    let narrow = Vec::from_iter(wide.iter().map(|&value| f16::from_f32(value).to_bits()));
    let halves = || Argument::Image { bytes: narrow.as_bytes().to_vec(), half: true };
    let arguments =
        [halves(), halves(), halves(), Argument::Image { bytes: wide.as_bytes().to_vec(), half: false }];
    let wanted = (0..1024).map(|index| {
        let half = |index: usize| f16::from_bits(narrow[index]).to_f32();
        let left = if index % 256 < 4 { 0.0 } else { half(index - 4) };
        f16::from_f32(left + wide.get(index + 256).unwrap_or(&0.0) + half(index)).to_bits()
    });
    assert_eq!(launch::<u16>(&shader, [1; 3], [66, 4, 1], &arguments).unwrap(), Vec::from_iter(wanted));
    Ok(())
}

pub fn arguments_are_found_where_mesa_moved_them() -> Outcome {
    let scalars: String = (0..200).map(|n| format!("scalar %s{n}\n")).collect();
    let shader = compile(&format!(
        "kernel sparse 1 1 1\npointer %out\n{scalars}%n = group_count\n%a = imul %s70 %s199\n\
         %b = iadd %a %n.x\n%c = ixor %b 0x12345678\nstore %out 0 %c"
    ))?;
    assert_eq!(shader.parameters[130], Parameter::Scalar(None));
    let arguments = Vec::from_iter([buffer(&[0u32])].into_iter().chain((0..200).map(Argument::Scalar)));
    assert_eq!(
        launch::<u32>(&shader, [3, 1, 1], [1; 3], &arguments).unwrap(),
        [(70 * 199 + 3) ^ 0x1234_5678]
    );
    Ok(())
}
