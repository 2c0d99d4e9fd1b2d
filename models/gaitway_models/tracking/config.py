"""The tracker's parameters."""

from dataclasses import dataclass

from gaitway_models.media.frame_rate import FRAMES_PER_SECOND


@dataclass(frozen=True, kw_only=True)
class TrackerConfig:
    """Thresholds of tracking, each documented by the string below it.

    Unless a name gives the unit, distances are in body heights and speeds in body heights per
    second. An overlap is the intersection of two boxes as a fraction of the smaller one.
    """

    # Detection schedule
    search_interval_seconds: float = 0.39
    """Time between detector runs. Lower values find people sooner and cost more."""
    history_seconds: float = 1.6
    """How far a new tracklet is extended backward in time."""
    history_pixels: int = 64 * 1280 * 720
    """Memory limit of each frame history, as a total of frame pixels."""
    interior_margin: float = 0.45
    """A person detected only nearer than this to a side is detected once more further in."""

    # Tracklet initialization
    min_tracklet_pixels: int = 26
    """Minimum height to track at all; the segmenter accepts any smaller blob as a person."""
    max_mask_height_ratio: float = 1.5
    """A mask this much taller than its detection is rejected as several people."""
    max_contained_fraction: float = 0.7
    """So is a mask whose box contains this fraction of another detection."""
    body_part_height_ratio: float = 1.8
    """A tracklet under `new_track_seconds` old inside a detection this much taller is deleted."""
    max_refinement_steps: int = 4
    """Segmenter runs in which the region of interest must converge."""
    converged_iou: float = 0.75
    """IoU between consecutive regions of interest at which they have converged."""
    half_body_fill_ratio: float = 0.18
    """A mask with a higher fill ratio may be an upper body, and is segmented again."""
    half_body_crop_scale: float = 1.9
    """The height of that second region of interest, over the mask's."""
    half_body_height_ratio: float = 1.4
    """The growth of the full-body height that confirms an upper body."""

    # Tracklet update
    update_interval_seconds: float = 0.19
    """Time between segmentations of a person whose sample needs no more masks."""
    tracklet_timeout_seconds: float = 0.25
    """Time without an observation before a tracklet is removed."""
    max_batch_interval_seconds: float = 0.07
    """Consecutive frames closer than this are segmented together, from one prediction."""
    max_scale_change: float = 1.25
    """Maximum ratio between the observed and predicted heights."""
    max_occluded_scale_change: float = 1.7
    """The same while the legs are occluded, when the height is only an estimate."""
    max_prediction_error: float = 0.35
    """Maximum distance between the observed and predicted positions."""
    max_appearance_change: float = 38.0
    """Maximum appearance distance of an observation, in gray levels."""
    tracklet_appearance_rate: float = 0.3
    """Weight of each observation in a tracklet's moving average of appearance."""
    max_static_speed: float = 0.15
    """Below this speed, an observation is reused while its crop does not change."""
    static_pixel_difference: int = 16
    """Gray levels by which a pixel must differ to count as changed."""
    max_changed_fraction: float = 0.01
    """Changed pixels, over the area of the person's box, above which the crop has changed."""
    velocity_window_seconds: float = 0.5
    """The interval over which velocity is measured."""
    max_extrapolation_seconds: float = 1.5
    """The longest time for which a trajectory is extrapolated."""
    min_displacement: float = 0.35
    """The displacement above which a person has moved."""

    # Track management
    confirmation_seconds: float = 0.35
    """Minimum tracklet duration before assignment to a track."""
    confirmation_observations: int = 3
    """Minimum observation count before assignment to a track."""
    max_identity_overlap: float = 0.4
    """Overlap above which a tracklet is detached from its track. Higher values give fewer track
    fragments and more identity switches."""
    duplicate_iou: float = 0.55
    """IoU above which two tracklets are of one person."""
    lost_overlap_seconds: float = 1.0
    """How long a lost track's predicted box counts as overlapping others."""
    lost_track_timeout_seconds: float = 4.0
    """How long a lost track can be continued."""
    exited_track_timeout_seconds: float = 0.8
    """The same for a track that left the frame."""
    min_track_seconds: float = 0.55
    """Shorter tracks can have no sample, and are omitted if they are fragments of longer ones."""
    track_appearance_rate: float = 0.06
    """Weight of each observation in a track's moving average of appearance."""

    # Association of a tracklet with a lost track
    appearance_cost_scale: float = 30.0
    """The appearance distance that costs 1."""
    height_cost_scale: float = 0.35
    """The absolute log ratio of heights that costs 1."""
    position_cost_scale: float = 0.4
    """The position error that costs 1 after a gap of 0 seconds."""
    position_cost_scale_per_second: float = 0.7
    """Its increase with the length of the gap."""
    max_cost_term: float = 1.3
    """Maximum of each of those three costs."""
    max_association_cost: float = 1.7
    """Maximum of their sum. Higher values give fewer fragments and more identity switches."""
    min_cost_margin: float = 0.3
    """Minimum difference between the lowest cost and the second lowest."""
    identity_switch_margin: float = 10.0
    """A tracklet is detached if its appearance is nearer to a lost track's by this much."""
    max_split_gap: float = 0.05
    """A track that starts within this distance of another may have shared its mask,"""
    max_split_speed: float = 0.5
    """if their relative speed is lower than this (a walker's speed is about 0.8),"""
    max_height_ratio: float = 1.5
    """and if the ratio of their heights is lower. Also limits the linking of detections."""

    # Tracks of people who cannot be segmented
    min_detection_overlap: float = 0.45
    """Overlap at which a trajectory explains a detection."""
    max_detection_error: float = 0.6
    """Maximum distance between a detection and the position predicted from earlier ones."""
    min_detections: int = 3
    """Detections that make a track of a moving person."""
    min_crowded_detections: int = 2
    """Detections that make a track of a person who overlaps another."""
    redetection_interval_seconds: float = 0.75
    """Time between detector runs for such a track."""
    detection_timeout_seconds: float = 1.3
    """Time without a detection before it ends."""

    # Samples
    max_clear_overlap: float = 0.12
    """Observations that overlap another person more are excluded from the sample."""
    edge_margin: float = 0.17
    """So are those whose torso is nearer to a side of the frame."""
    min_sample_pixels: int = 40
    """So are those of a shorter person."""
    max_sample_frames: int = 3 * FRAMES_PER_SECOND
    """Sample length. Segmentation time is proportional to it."""
    sufficient_sample_frames: int = 40
    """A sample of the whole body with this many frames is preferred to any truncated one."""

    # Camera rotation
    decisive_upright_margin: float = 2.0
    """The sum of upright margins that ends a track's inversion test."""
    inversion_interval_seconds: float = 0.19
    """Time between the measurements of that test."""
    max_inversion_measurements: int = 12
    """Their maximum count; each may cost one segmenter run."""
    inversion_retest_growth: float = 1.25
    """The growth in height since a test began at which a result of upside down is tested again."""
    new_track_seconds: float = 1.5
    """For this long, a track that may be upright defers the probing of other rotations."""
    first_probe_search: int = 3
    """Rotations are first probed at this count of searches with unexplained activity."""
    max_probe_interval: int = 8
    """The count of searches between probes doubles up to this."""
    max_probed_detections: int = 3
    """Detections segmented for each rotation of a probe."""
    min_probe_margin: float = 0.3
    """The upright margin at which a probed rotation starts to be tracked."""
    activity_timeout_seconds: float = 2.0
    """Time without activity after which the probe schedule restarts."""
    activity_lead_seconds: float = 0.45
    """Frames are buffered for replay from this long before activity was first found,"""
    min_replay_seconds: float = 1.2
    """for at least this long,"""
    max_replay_seconds: float = 3.2
    """and for at most this long."""
