//! `check` and `catalog` on the fake.

use std::fs;

use crate::fake::IMAGE;
use crate::site::{SIZES, Site};
use crate::support::{assert_has, fails, nodetide, succeeds};

#[test]
fn the_example_loads() {
    let mut check = nodetide(env!("CARGO_MANIFEST_DIR").as_ref());
    assert_has(&succeeds(check.args(["check", "--config", "config/ec2.toml"])), &["config: ok, 2 sizes"]);
}

#[test]
fn a_bad_key_is_refused_with_its_place() {
    let large = format!("#!/bin/sh\n{{{{name}}}}{}", "x".repeat(16_000));
    for (from, to, expected) in [
        ("subnets", "subnet", "cloud[0].subnet: unknown field `subnet`, expected one of `"),
        ("eu-west-1", "eu-west-1a", "cloud[0].region: expected a region"),
        (IMAGE, "debian-12", "cloud[0].image: expected an id that starts with `ami-`"),
        ("image =", "disk = 50\nimage =", "cloud[0].disk: expected a size with its unit"),
        ("image =", "disk_price = 0.1\nimage =", "cloud[0].disk_price: needs `disk`"),
        ("image =", "zones = ['eu-west-1a']\nimage =", "cloud[0].zones: a subnet lies in one zone"),
        ("image =", "tags = { Nodetide-Owner = 'x' }\nimage =", "cloud[0].tags: `Nodetide-Owner`"),
        ("image =", "rates.runs = { burst = 1, per_second = 1 }\nimage =", "cloud[0].rates: unknown rate `runs`"),
        ("image =", "rates.run = { burst = 1, per_second = 0 }\nimage =", "cloud[0].rates: `run` needs"),
        ("image =", "user_data = 'large'\nimage =", "bytes, and EC2 takes 16384"),
        ("image =", "disk_type = 'io2'\nimage =", "cloud[0].disk_type: io1 and io2 need `disk_iops`"),
        ("image =", "gvnic = true\nimage =", "cloud[0].gvnic: this cloud's driver does not take this key"),
        ("image =", "placement_group = { subnet-c = 'g' }\nimage =", "`subnet-c` is not one of this cloud's zones"),
        ("image =", "request.maxcount = 9\nimage =", "cloud[0].request: cannot set `maxcount`"),
        (
            "price = 0.5",
            "price = 0.5, request = { 'BlockDeviceMapping.1.Ebs.DeleteOnTermination' = false }",
            "cloud[0].size[1].request: cannot set",
        ),
        (
            "image =",
            "override = [{ sizes = ['m*'], imgae = 'ami-1' }]\nimage =",
            "cloud[0].override[0].imgae: unknown field",
        ),
        ("image =", "reservation = [{ id = 'cr-1', size = 'p5', count = 1 }]\nimage =", "no on-demand size named `p5`"),
        ("http://", "http://me:hunter2@", "cloud[0].endpoint: expected a URL"),
        ("price = 0.04", "price = 0", "cloud[0].size: `cheap`: EC2 takes no spot maximum"),
    ] {
        let site = Site::new();
        site.write("large", &large);
        site.edit_config(from, to);
        let error = fails(&mut site.command("check"));
        assert_has(&error, &["nodetide.toml:", expected]);
        assert!(!error.contains("hunter2") && site.ec2.state().requests.is_empty());
    }
}

#[test]
fn connecting_proves_image_types_and_subnets_and_makes_nothing() {
    let site = Site::new();
    let proofs = succeeds(site.command("check").arg("--connect"));
    assert_has(&proofs, &["cloud:aws: ok, the image ami-0a is available", "allowed in subnet-a, subnet-b"]);
    assert_eq!(site.ec2.state().sent("RunInstances").len(), 4, "each size, and one of them in both subnets");
    assert!(site.ec2.state().machines.is_empty());
    site.ec2.state().troubles.fails_launches = Some((403, "UnauthorizedOperation"));
    assert_has(&fails(site.command("check").arg("--connect")), &["RunInstances: HTTP 403 UnauthorizedOperation"]);

    for (from, to, expected) in [
        (IMAGE, "ami-0b", "InvalidAMIID.NotFound"),
        ("subnet-b", "subnet-gone", "InvalidSubnetID.NotFound"),
        ("image =", "disk = '4GiB'\nimage =", "the image needs 8"),
        ("\"m7i.large\"", "\"m7g.large\"", "cannot run an image for x86_64"),
        ("cpus = 8", "cpus = 16", "m7i.2xlarge has only 8 CPUs"),
    ] {
        let site = Site::new();
        site.edit_config(from, to);
        assert_has(&fails(site.command("check").arg("--connect")), &[expected]);
    }
}

#[test]
fn credentials_and_the_endpoint_come_from_the_usual_variables() {
    let site = Site::new();
    site.edit_config("credentials_file =", "#");
    site.edit_config("endpoint =", "#");
    let mut check = site.command("check");
    check.arg("--connect").env_clear().env("PATH", "/usr/bin:/bin").env("HOME", site.path("state"));
    check.env("AWS_EC2_METADATA_DISABLED", "true").env("AWS_ENDPOINT_URL_EC2", &site.ec2.url);
    assert_has(&fails(&mut check), &["no AWS credentials"]);
    succeeds(check.env("AWS_ACCESS_KEY_ID", "AKIAFIRST").env("AWS_SECRET_ACCESS_KEY", "dummy"));
}

#[test]
fn a_catalog_is_filtered_and_by_default_holds_no_burstable_or_arm_size() {
    let site = Site::new();
    for (options, expected) in [
        ("", "g5.xlarge m7i.large m7i.2xlarge"),
        ("--burstable --gpu none", "m7i.large m7i.2xlarge t3.small"),
        ("--family M7* --arch aarch64", "m7g.large"),
        ("--family g5,t3 --gpu A10G --spot", "g5.xlarge g5.xlarge-spot"),
    ] {
        let catalog = succeeds(site.command("catalog").args(options.split_whitespace()));
        let names: Vec<_> = catalog.lines().skip(1).map(|row| row.split(',').next().unwrap()).collect();
        assert_eq!(names.join(" "), expected);
    }
    assert_has(&fails(site.command("catalog").args(["--family", "m7i,x9"])), &["no family `x9`"]);
    assert_has(&fails(site.command("catalog").args(["--family", "t3"])), &["none passes", "--burstable"]);
    assert_has(&fails(site.command("catalog").args(["--cloud", "gcp"])), &["cloud called `gcp`"]);
}

#[test]
fn a_catalog_counts_disks_and_address_loads_and_outlasts_a_failed_fetch() {
    let site = Site::new();
    let keys = "catalog = 'sizes.csv'\ndisk = '20GiB'\ndisk_price = 0.073\npublic_ip = true\npublic_ip_price = 0.005";
    site.edit_config(SIZES, keys);
    let mut catalog = site.command("catalog");
    catalog.args(["--spot", "--scratch", "100GiB", "--output"]).arg(site.path("sizes.csv"));
    succeeds(&mut catalog);
    assert_has(&succeeds(site.command("check").arg("--connect")), &["6 sizes"]);

    site.ec2.state().troubles.fails_all = Some((500, "InternalError"));
    fails(&mut catalog);
    // Spot is 40% in the dearer of our two zones, and the margin makes that 60%. A GiB costs 0.0001 an hour.
    let rows = [
        "g5.xlarge,4,16384,1,1.007,a10g,238418,local-disk,false,\n",
        "m7i.large,2,8192,0,0.117,,102400,,false,\n",
        "m7i.large-spot,2,8192,0,0.077,,102400,,true,m7i.large\n",
    ];
    assert_has(&fs::read_to_string(site.path("sizes.csv")).unwrap(), &rows);
}
