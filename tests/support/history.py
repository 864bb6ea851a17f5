from tests.support.ads import NOW, job_id, without_none


def finished(number=1, user="ana", runtime=100, ago=1000, schedd="ap1.example.org", **attributes):
    return without_none(
        {
            "MyType": "Job",
            "GlobalJobId": job_id(number, schedd),
            "ClusterId": number,
            "JobStatus": 4,
            "ExitCode": 0,
            "User": user,
            "JobStartDate": NOW - ago - runtime,
            "EnteredCurrentStatus": NOW - ago,
            "NumJobStarts": 1,
            "CpusProvisioned": 2,
            "RemoteWallClockTime": runtime,
            "CommittedTime": runtime,
            "CumulativeRemoteUserCpu": runtime,
            "RequestWalltime": 3600,
        }
        | attributes
    )
