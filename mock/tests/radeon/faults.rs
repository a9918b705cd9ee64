//! The faults that options ask for.

use std::time::Duration;

use hcq_amdgpu::Start;
use hcq_mock::OptionError;
use hcq_mock::radeon::Engine::{Compute, Copy};
use hcq_mock::radeon::{Connection, Radeon, rules};
use hcq_test_support::Trial;
use hcq_usb::{Transfer, Transport, TransportError};

use crate::kernels::{A, B, COPY_WORD, launch, load};
use crate::rig::{Rig, SIGNAL, bridge, pm4, sdma, test, uncached};

pub fn all() -> Vec<Trial> {
    vec![
        test("faults::unplug_and_stall_begin_at_the_nth_transfer", cable),
        test("faults::a_torn_fence_reads_too_high_once", torn_fence),
        test("faults::the_link_may_be_slow_late_or_without_power", link),
        test("faults::a_hung_or_endless_kernel_holds_up_only_its_queue", hangs),
        test("faults::a_tolerated_page_fault_is_reported_as_by_hardware", page_fault),
        test("faults::wrong_options_are_refused_by_name", wrong_options),
        test("faults::the_manual_lists_every_rule", manual),
    ]
}

fn peek<const N: usize>(link: &mut Connection, address: u16) -> Result<[u8; N], TransportError> {
    let mut data = [0; N];
    let read = Transfer::ControlIn { request: 0xE4, value: address, index: 0, data: &mut data };
    link.transfer(&mut [read], Duration::from_millis(10)).map(|()| data)
}

fn cable() {
    for (option, error) in [("unplug=3", TransportError::Unplugged), ("stall=3", TransportError::TimedOut)] {
        let radeon = Radeon::new(&format!("gfx1200,{option}")).unwrap();
        let link = &mut radeon.connect();
        let outcomes = [(); 4].map(|()| peek::<1>(link, 0xB450).err());
        assert_eq!(outcomes, [None, None, Some(error.clone()), Some(error)]);
        assert_eq!(Rig::start(&radeon).unwrap().gpu.start(), Start::Cold);
    }
}

fn torn_fence() {
    let rig = &mut Rig::new("gfx1200,torn");
    let fence = rig.windows.fence;
    rig.run(Copy, &[&sdma::fence(fence, 0xFF), &sdma::fence(fence, 0x100)]).unwrap();
    let link = &mut rig.radeon.connect();
    assert_eq!([(); 2].map(|()| u32::from_le_bytes(peek(link, 0xA800).unwrap())), [0x1FF, 0x100]);
}

fn link() {
    let open = |options: &str| bridge(&Radeon::new(&format!("gfx1200,{options}")).unwrap());
    assert_eq!(open("slow,training=3000").unwrap().link_speed(), 480);
    assert!(matches!(open("training=60000"), Err(hcq_usb::Error::NoLink { .. })));
    assert!(matches!(open("unpowered"), Err(hcq_usb::Error::NoPower { .. })));
}

fn hangs() {
    let branch_to_itself = &[0xBFA0_FFFF];
    for (options, code) in [("hang=1", COPY_WORD), ("", branch_to_itself)] {
        let rig = &mut Rig::new(&format!("gfx1200,{options}"));
        load(rig, code).unwrap();
        rig.submit(Compute, &[&launch(B, A), &pm4::release(uncached(SIGNAL + 8), 1)]).unwrap();
        (0..10).for_each(|_| rig.run(Copy, &[]).unwrap());
        assert_eq!(rig.read(SIGNAL + 8).unwrap(), 0);
        rig.gpu.shutdown().unwrap();
        Rig::start(&rig.radeon).unwrap().run(Compute, &[]).unwrap();
    }
}

fn page_fault() {
    let rig = &mut Rig::new("gfx1100,prompt,tolerate=page-fault");
    rig.submit(Compute, &[&pm4::release(0x3000_1234_5000, 1)]).unwrap();
    let fault = rig.gpu.take_fault().unwrap().unwrap();
    assert!(fault.to_string().contains("0x300012345000"), "{fault}");
    assert_eq!(rig.radeon.complaints().tolerated()[0].first.rule, rules::PAGE_FAULT);
}

fn wrong_options() {
    let refusal = |description| Radeon::new(description).err().unwrap();
    assert!(refusal("gfx900").to_string().ends_with("gfx1100, gfx1200, gfx1201"));
    assert!(matches!(refusal("gfx1200,fast"), OptionError::UnknownOption { key, .. } if key == "fast"));
    assert!(matches!(refusal("gfx1200,unplug=0"), OptionError::BadValue { key: "unplug", .. }));
    assert!(matches!(refusal("gfx1200,tolerate=all"), OptionError::BadValue { key: "tolerate", .. }));
    assert_eq!(refusal("gfx1200,torn,torn"), OptionError::Repeated("torn"));
}

fn manual() {
    let manual = include_str!("../../../docs/mock.md");
    for rule in rules::ALL {
        assert!(manual.contains(&format!("`{rule}`")), "{rule}");
    }
}
