from support import NO_DRIVER, fail_vulkan, run_python

import kpcore
from kpcore.cli import main


def test_doctor_lists_chooses_and_trains_on_every_device():
    done = run_python("-m", "kpcore", "doctor")
    assert (done.returncode, done.stderr) == (0, "")
    listing, choices, trials = done.stdout.split("\n\n")[1:]
    assert len(kpcore.devices()) > 1
    for device in kpcore.devices():
        assert device.name in listing
        assert f"{device.id:9} ok" in trials
    assert choices.count("because") == 2


def test_doctor_explains_a_missing_driver_and_still_trains_on_numpy():
    done = run_python("-m", "kpcore", "doctor", **NO_DRIVER)
    assert done.returncode == 0
    assert "No Vulkan device" in done.stdout
    assert "graphics driver" in done.stdout
    assert "cpu       ok" in done.stdout


def test_doctor_fails_when_a_device_does(monkeypatch, capsys):
    fail_vulkan(monkeypatch, "vkCreateBuffer", "VK_ERROR_OUT_OF_DEVICE_MEMORY")
    assert main(["doctor", "--device", "vulkan"]) == 1
    assert "FAILED: vkCreateBuffer" in capsys.readouterr().out
