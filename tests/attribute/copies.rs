//! Copies, fills and syncs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use cudarc::driver::{CudaSlice, DriverError, PushKernelArg};
use gputime::report::{OpKind, Quality};
use gputime::{Report, gpu_timed};

use crate::common::*;
use crate::support::*;

fn count_and_bytes(report: &Report, name: &str, kind: OpKind) -> (u64, u64) {
    let bytes = operations(report, name, kind).iter().filter_map(|op| op.bytes).sum();
    (count(report, name, kind), bytes)
}

#[test]
fn every_copy_and_fill_has_its_kind_and_bytes_and_moves_its_data() {
    #[gpu_timed]
    #[allow(deprecated)]
    fn copies(gpu: &Gpu) -> Result<[Vec<u32>; 3], DriverError> {
        let stream = &gpu.stream;
        let mut large: CudaSlice<u32> = stream.alloc_zeros(8)?;
        stream.memset_zeros(&mut large.slice_mut(..2))?;

        let small = stream.clone_htod(&[1, 2])?;
        let old = stream.memcpy_stod(&vec![3_u32; 3])?;
        stream.memcpy_htod(&[4, 5, 6, 7][..], &mut large)?;

        stream.memcpy_dtod(&small, &mut large)?;
        let clone = stream.clone_dtod(&old)?;

        let mut host = vec![0; 8];
        stream.memcpy_dtoh(&large, &mut host)?;
        Ok([host, stream.clone_dtoh(&clone.slice(1..))?, stream.memcpy_dtov::<u32, _>(&small)?])
    }
    let gpu = gpu();
    let expected = [vec![1, 2, 6, 7, 0, 0, 0, 0], vec![3, 3], vec![1, 2]];
    let report = report_of(|| assert_eq!(copies(&gpu).unwrap(), expected));
    let kinds = [OpKind::Memset, OpKind::H2d, OpKind::D2d, OpKind::D2h];
    let found = kinds.map(|kind| count_and_bytes(&report, "copies", kind));
    assert_eq!(found, [(2, 40), (3, 36), (2, 20), (3, 48)], "{report}");
    assert_eq!(copies(&gpu).unwrap(), expected);
}

#[test]
fn a_mutable_buffer_is_reborrowed_and_pinned_memory_is_seen() {
    #[gpu_timed]
    fn twice(gpu: &Gpu, device: &mut CudaSlice<u8>) -> Result<(), DriverError> {
        let pinned = &mut unsafe { gpu.context.alloc_pinned::<u8>(16) }?;
        for _ in 0..2 {
            gpu.stream.memcpy_dtoh(device, pinned)?;
            gpu.stream.memcpy_htod(pinned, device)?;
        }
        Ok(())
    }
    let gpu = gpu();
    let mut device = gpu.stream.alloc_zeros(16).unwrap();
    let report = report_of(|| twice(&gpu, &mut device).unwrap());
    for kind in [OpKind::H2d, OpKind::D2h] {
        assert_eq!(count_and_bytes(&report, "twice", kind), (2, 32));
    }
}

#[test]
fn a_copy_whose_buffer_type_is_spelled_out_runs_and_is_counted_as_lost() {
    #[gpu_timed]
    fn spelled_out(gpu: &Gpu) -> CudaSlice<u8> {
        gpu.stream.clone_htod::<u8, [u8]>(&[1, 2]).unwrap()
    }
    let gpu = gpu();
    let report = report_of(|| assert_eq!(spelled_out(&gpu).len(), 2));
    assert_eq!(row(&report, "spelled_out").lost, u64::from(!is_cupti(&report)));
}

#[test]
fn a_copy_that_does_not_fit_panics_as_before() {
    #[gpu_timed]
    fn overflows(gpu: &Gpu, device: &mut CudaSlice<u8>) {
        gpu.stream.memcpy_htod(&[0; 9], device).unwrap();
    }
    fn message(work: impl FnOnce()) -> &'static str {
        *catch_unwind(AssertUnwindSafe(work)).unwrap_err().downcast().unwrap()
    }
    let gpu = gpu();
    let mut device = gpu.stream.alloc_zeros(8).unwrap();
    let plain = message(|| gpu.stream.memcpy_htod(&[0; 9], &mut device).unwrap());
    let report = report_of(|| assert_eq!(message(|| overflows(&gpu, &mut device)), plain));
    assert_eq!(row(&report, "overflows").gpu_ns, None);
}

#[test]
fn a_slice_that_copies_itself_is_seen() {
    #[gpu_timed]
    fn copies(pair: (CudaSlice<u32>, u8)) -> Result<Vec<u32>, DriverError> {
        let clone = pair.0.try_clone()?;
        let second = clone.try_clone()?.try_clone()?;
        drop((clone, Vec::try_from(pair.0)?));
        Vec::<u32>::try_from(second)
    }
    let gpu = gpu();
    // The slices alone own their stream, so the last conversion destroys it.
    let slice = gpu.context.new_stream().unwrap().clone_htod(&[1, 2]).unwrap();
    let report = report_of(|| assert_eq!(copies((slice, 0)).unwrap(), [1, 2]));
    let found = [OpKind::D2d, OpKind::D2h].map(|kind| count_and_bytes(&report, "copies", kind));
    assert_eq!((found, row(&report, "copies").lost), ([(3, 24), (2, 16)], 0), "{report}");
}

#[test]
fn a_clone_that_is_out_of_reach_is_counted() {
    #[gpu_timed]
    fn picks(slices: &[CudaSlice<u8>]) {
        slices[slices.iter().position(|slice| slice.len() == 4).unwrap()].try_clone().unwrap();
    }
    let gpu = gpu();
    let slices = [gpu.stream.alloc_zeros(4).unwrap()];
    let report = report_of(|| picks(&slices));
    let row = row(&report, "picks");
    let is_seen = is_cupti(&report);
    assert_eq!((row.gpu_ns.is_some(), row.lost), (is_seen, u64::from(!is_seen)));
}

#[test]
fn a_clone_that_waits_for_another_stream_is_not_measured_with_that_wait() {
    #[gpu_timed]
    fn clones(slice: &CudaSlice<f32>) -> CudaSlice<f32> {
        slice.try_clone().unwrap()
    }
    let gpu = gpu();
    let [own, other] = [(); 2].map(|()| gpu.context.new_stream().unwrap());
    let mut slice = own.alloc_zeros(4).unwrap();
    let mut writes = other.launch_builder(&gpu.spin_on);
    unsafe { writes.arg(&(50 * MS)).arg(&mut slice).launch(ONE_THREAD) }.unwrap();
    let report = report_of(|| drop(clones(&slice)));
    let row = row(&report, "clones");
    assert!(row.quality == Some(Quality::Bound) || row.gpu_ns.unwrap() < 10 * MS, "{report}");
}
